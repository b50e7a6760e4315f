#include "base/budget.hpp"
#include "loop/process_memory.hpp"
#include "support/rig.hpp"

#include <unistd.h>

using namespace test;
using namespace uvrdma::detail;

namespace {

long pretended_page_size = 0;

} // namespace

// The linker leads the library's calls of sysconf here.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern "C" long __real_sysconf(int name);
extern "C" long __wrap_sysconf(int name) {
    return name == _SC_PAGESIZE && pretended_page_size != 0 ? pretended_page_size : __real_sysconf(name);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

TEST_CASE("a budget lends memory for speed only from what the essential memory leaves") {
    Budget budget(1000);
    Budget::Lease essential(budget, Need::essential);
    Budget::Lease optional(budget, Need::optional);
    Budget::Lease spare(budget, Need::spare);
    CHECK(essential.try_resize(200));
    CHECK_FALSE(optional.try_resize(201));
    CHECK(optional.try_resize(200));
    CHECK_FALSE(spare.try_resize(401));
    CHECK(spare.try_resize(400));
    CHECK_FALSE(essential.try_resize(401));
    CHECK(essential.size() == 200);

    spare.resize(0);
    CHECK(essential.try_resize(600));
    CHECK_FALSE(budget.is_pressed());
    CHECK(essential.try_resize(800));
    CHECK(budget.is_pressed());
    CHECK(budget.used() == 1000);
    CHECK(optional.try_resize(10));
    CHECK(budget.used() == 810);
}

TEST_CASE("a lease that grows leaves room for one that begins") {
    Budget budget(3200);
    Budget::Lease greedy(budget, Need::optional);
    while (greedy.try_resize(greedy.size() + 10)) {}
    CHECK(greedy.size() == 700);
    CHECK(Budget::Lease(budget, Need::optional).try_resize(100));
    CHECK(budget.used() == 700);
}

TEST_CASE("with pages of 64 KiB, a ring and a registration count as whole pages") {
    pretended_page_size = 64 * KiB;
    alignas(64 * KiB) static std::array<std::byte, 128 * KiB> memory;
    const std::size_t misalignment = reinterpret_cast<std::uintptr_t>(memory.data()) % (64 * KiB);
    CHECK(in_whole_pages(Bytes(memory).subspan(64 * KiB - misalignment - 1, 2)) == 128 * KiB);
    {
        Rig rig;
        rig.server_options = rig.client_options = {};
        const Pair pair = rig.connect();
        CHECK(pair.client.shares_memory());
        const auto used = [&] { return rig.client_session->counters().receive_budget_used; };
        CHECK(used() == (32 + 64) * KiB);
        pair.server.collect();
        pair.client.send(pattern(4 * MiB));
        rig.await_messages(pair.server, 1);
        CHECK(used() > (32 + 64) * KiB);
        rig.poll_until([&] { return used() == (32 + 64) * KiB; });
        rig.check_works(pair);
    }
    pretended_page_size = 0;
}
