// These run without sanitizers, because UBSan needs descriptors of its own to check a virtual call.

#include "shared_memory/local_rig.hpp"
#include "support/descriptor_hog.hpp"

#include <algorithm>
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

TEST_CASE_FIXTURE(LocalRig, "moves make no connect fail that has the descriptor which it needs on TCP") {
    constexpr std::size_t count = 200;
    Child server(peer_command("serve", host + ":0", "echo"));
    const std::string address = await_line(server, "listening on ");
    check_whole_life(call(address), server, true); // opens whatever a session opens once
    await_no_traces(server.id());
    std::vector<Error> results;
    {
        const DescriptorHog hog(count);
        for (std::size_t started = 1; started <= count; ++started) {
            client_session->connect(address, [&](const Error& error, const Endpoint&) { results.push_back(error); });
            if (started % 20 == 0) run_for(1ms);
        }
        run_until([&] { return results.size() == count; });
    }
    for (const Error& error : results) CHECK_SUCCESS(error);
}

TEST_CASE_FIXTURE(LocalRig, "only a few moves run at once, and the others get their turns") {
    constexpr std::size_t count = 100;
    const Listener listener = listen();
    const std::size_t before = open_descriptors().size();
    for (std::size_t index = 0; index < count; ++index) {
        client_session->connect(listener.address(), [](const Error&, const Endpoint&) {});
    }
    std::size_t most = 0;
    run_until([&] {
        most = std::max(most, open_descriptors().size() - before);
        return accepted.size() == count;
    });
    constexpr std::size_t for_turns = 32 * std::size_t{3}; // a listening socket, and the two ends of a call to it
    CHECK(most <= 2 * count + for_turns);
    CHECK(std::ranges::count_if(accepted, &Endpoint::shares_memory) > 32);
}
