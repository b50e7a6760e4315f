// Callers that no uvrdma program could be.

#include "interop/framed_rig.hpp"

#include <uvrdma/calls.hpp>

using namespace test;
using namespace test::wire;

TEST_CASE_FIXTURE(FramedRig, "calls: replies do not pile up behind an offer that the caller never takes") {
    constexpr std::size_t reply_size = 60 * KiB; // too short for an offer
    std::uint64_t served = 0;
    Calls(server()).serve([&](const Call& call) {
        ++served;
        call.reply(std::string(served == 1 ? 100 * KiB : reply_size, 'r'));
    });
    const auto put_request = [&] { put_frame(record(1, from_hex("00000007 ffffffff 0000 01 c1"))); };
    const auto call = [&] {
        const std::uint64_t before = served;
        put_request();
        run_until([&] { return served > before; });
    };
    put_frame("", from_hex("0000 ffff 7fffffff"));
    call();
    std::size_t taken = 0;
    while (server().queued_bytes() < 16 * MiB) {
        call();
        while (taken < (served - 1) * reply_size) taken += take_frame().size();
        run_until([&] { return server().counters().messages_sent == served; });
    }

    // The next reply has to wait, so its id stays in use.
    call();
    put_request();
    check_error(await(server().closed), std::errc::protocol_error, {"the id of one that is open"});
}
