// These run without sanitizers, because UBSan needs descriptors of its own to check a virtual call.

#include "shared_memory/local_rig.hpp"
#include "support/descriptor_hog.hpp"

#include <filesystem>

using namespace test;

namespace {

/// Lets `child` open only `spare` more descriptors.
void limit_descriptors(const Child& child, rlim_t spare) {
    const std::string folder = "/proc/" + std::to_string(child.id()) + "/fd/";
    rlimit limit{};
    REQUIRE(prlimit(child.id(), RLIMIT_NOFILE, nullptr, &limit) == 0);
    for (limit.rlim_cur = 0; spare > 0; ++limit.rlim_cur) {
        if (!std::filesystem::is_symlink(folder + std::to_string(limit.rlim_cur))) --spare;
    }
    REQUIRE(prlimit(child.id(), RLIMIT_NOFILE, &limit, nullptr) == 0);
}

} // namespace

TEST_CASE_FIXTURE(LocalRig, "a client that is short of descriptors stays on TCP") {
    Child server(peer_command("serve", host + ":0", "echo"));
    const std::string address = await_line(server, "listening on ");
    check_whole_life(call(address), server, true); // opens whatever a session opens once
    await_no_traces(server.id());
    // It needs one for TCP, one for the Unix socket and one for the file.
    for (const std::size_t spare : {1U, 2U, 3U}) {
        CAPTURE(spare);
        std::optional<DescriptorHog> hog(spare);
        Side& side = call(address);
        hog.reset();
        CHECK_MESSAGE(contains(side.fallback_reason(), "ulimit -n") == (spare < 3), side.fallback_reason());
        check_whole_life(side, server, spare == 3);
        await_no_traces(server.id());
    }
}

TEST_CASE_FIXTURE(LocalRig, "a server that is short of descriptors stays on TCP") {
    // It needs one for TCP, one to listen and one for the caller. The file then takes the listener's place.
    for (const rlim_t spare : {1U, 2U, 3U}) {
        CAPTURE(spare);
        Child server(peer_command("serve", host + ":0", "echo"));
        const std::string address = await_line(server, "listening on ");
        limit_descriptors(server, spare);
        INFO(server.output());
        Side& side = call(address);
        const std::string reason = side.fallback_reason();
        CHECK_MESSAGE((contains(reason, "ulimit -n") || contains(reason, "descriptors")) == (spare < 3), reason);
        check_whole_life(side, server, spare == 3);
        await_no_traces(server.id());
    }
}
