// When memory is shared, and when it is not.

#include "shared_memory/local_rig.hpp"
#include "support/environment.hpp"
#include "support/process.hpp"

using namespace test;

namespace {

Pair connect_and_check(LocalRig& rig, const std::string& address, bool shares) {
    const Pair pair = rig.connect(address);
    CHECK_MESSAGE(pair.client.shares_memory() == shares, address, ": ", pair.client.fallback_reason());
    CHECK(pair.server.shares_memory() == shares);
    rig.check_works(pair);
    return pair;
}

} // namespace

TEST_CASE_FIXTURE(LocalRig, "either side can keep a connection on TCP") {
    for (Options* side : {&server_options, &client_options}) {
        for (const Options& choice :
             {Options{.disable_shared_memory = true}, Options{.transport = Transport::software}}) {
            *side = choice;
            const Pair pair = connect_and_check(*this, listen().address(), false);
            CHECK(contains(pair.client.fallback_reason(), "the server does not offer it") == (side == &server_options));
            CHECK(mapped_rings().empty());
        }
        *side = {};
    }
}

TEST_CASE_FIXTURE(LocalRig, "UVRDMA_SHARED_MEMORY is read as people type it") {
    for (const char* text : {"off", "OFF", " Off\r\n", "0", "no", "False"}) {
        const ScopedVariable variable("UVRDMA_SHARED_MEMORY", text);
        connect_and_check(*this, listen().address(), false);
    }
    for (const char* text : {"", " ", "on", "1", "Yes", "TRUE"}) {
        const ScopedVariable variable("UVRDMA_SHARED_MEMORY", text);
        connect_and_check(*this, listen().address(), true);
    }
    const ScopedVariable variable("UVRDMA_SHARED_MEMORY", "never\x1b");
    const std::string cause = "UVRDMA_SHARED_MEMORY is \"never?\": use on or off";
    check_error(thrown_by([&] { listen(); }), std::errc::invalid_argument, {cause});
    check_error(dial("127.0.0.1:1").error, std::errc::invalid_argument, {cause});
}

TEST_CASE_FIXTURE(LocalRig, "the environment cannot turn on what the program has turned off, and can force TCP") {
    const ScopedVariable on("UVRDMA_SHARED_MEMORY", "on");
    client_options.disable_shared_memory = true;
    connect_and_check(*this, listen().address(), false);
    client_options = {};
    const ScopedVariable software("UVRDMA_TRANSPORT", "software");
    connect_and_check(*this, listen().address(), false);
}

TEST_CASE_FIXTURE(LocalRig, "every way to name this host leads to shared memory, and the addresses stay those of TCP") {
    shell("ip address replace 198.51.100.7/32 dev lo && ip address replace fe80::7/64 dev lo nodad");
    host = "";
    const std::string port = ":" + std::to_string(listen().port());
    for (const char* name :
         {"localhost", "127.0.0.2", "0.0.0.0", "[::]", "[::1]", "[::ffff:127.0.0.1]", "198.51.100.7", "[fe80::7%lo]"}) {
        const Pair pair = connect_and_check(*this, name + port, true);
        CHECK(pair.server.peer_address() == pair.client.local_address());
    }
}

TEST_CASE_FIXTURE(LocalRig, "the options that only concern TCP do not prevent it") {
    client_options = {.traffic_class = 0x68, .crc = true, .peer_to_peer = true};
    connect_and_check(*this, listen().address(), true);
}

TEST_CASE("rings take at most a quarter of the receive budget, and a connection beyond that stays on TCP") {
    LocalRig rig({.receive_budget = MiB});
    const Listener listener = rig.listen();
    const Pair first = connect_and_check(rig, listener.address(), true);
    std::string memory(MiB, '.');
    const Region region = rig.server_session->expose(memory, Access::write);
    const Outcome written;
    first.client.write(region.key(first.server), pattern(memory.size()));
    first.client.flush(written.completion());
    CHECK_SUCCESS(rig.await(written));
    CHECK(is_pattern(bytes_of(memory), 1));
    const std::span<std::byte> rings = mapped_rings().front();
    CHECK(bytes_in_pages(rings) == (128 + 8) * KiB); // twice as much would be over the quarter
    connect_and_check(rig, listener.address(), true);
    rig.poll_until([&] { return bytes_in_pages(rings) == 16 * KiB; });

    // 16 windows leave 512 KiB, a quarter of which is 16 rings. The rest has room for 12 more windows.
    while (rig.connected.size() < 16) connect_and_check(rig, listener.address(), true);
    while (rig.connected.size() < 28) {
        CHECK(contains(connect_and_check(rig, listener.address(), false).client.fallback_reason(), "receive_budget"));
    }
    CHECK(rig.server_session->counters().receive_budget_used == MiB);
    check_error(rig.dial(listener.address()).error, std::errc::no_buffer_space, {"receive_budget"});
}
