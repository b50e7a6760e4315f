#include "support/environment.hpp"
#include "support/process.hpp"
#include "support/secret_rig.hpp"

#include <algorithm>

using namespace test;

namespace {

std::string rdma_resources() {
    return setting().is_lab() ? shell("rdma resource") : "";
}

/// Connects many times to a server in another process, and returns what each connection adds to that.
std::size_t resident_bytes_of_idle_connection(Rig& rig) {
    allow_most_descriptors();
    const std::size_t count = setting().scaled(10'000, 1000);
    Child server(on_transport(setting().server, "tests/peer", {"serve", rig.host + ":0", "echo"}));
    const std::string address = rig.await_line(server, "listening on ");
    const std::size_t before = status_of("VmRSS", server.id());
    for (std::size_t index = 0; index < count; ++index) {
        const Dialled dialled = rig.dial(address);
        REQUIRE_MESSAGE(!dialled.error, dialled.error);
        rig.connected.emplace_back(dialled.endpoint).collect();
    }
    // Each has been used, so whatever a connection keeps after traffic is counted.
    for (Side& side : rig.connected) {
        side.send(pattern(setting().scaled(100 * KiB, 100)));
        rig.await_messages(side, 1);
        side.messages.clear();
    }
    const std::size_t each = (status_of("VmRSS", server.id()) - before) * KiB / count;
    MESSAGE("resident memory for each of ", count, " idle connections: ", each, " bytes");
    CHECK(std::ranges::all_of(rig.connected, [](const Side& side) { return side.is_open(); }));
    return each;
}

} // namespace

TEST_CASE_FIXTURE(Rig, "a paused receiver holds back a sender that waits for its callbacks, and nothing is lost") {
    Child receiver(on_transport(setting().server, "tests/peer", {"serve", host + ":0", "sink"}));
    Child sender(
        on_transport(setting().client, "tests/peer", {"call", await_line(receiver, "listening on "), "source"}));
    for (Child* process : {&sender, &receiver}) {
        CHECK(await_line(*process, "ended ") == "cleanly");
        CHECK(std::stoul(await_line(*process, "messages ")) == setting().scaled(2048, 64));
        const std::size_t peak = std::stoul(await_line(*process, "peak KiB ")) * KiB;
        MESSAGE("peak resident memory: ", peak / KiB, " KiB");
        CHECK(peak < 64 * MiB);
    }
}

TEST_CASE_FIXTURE(Rig, "a server holds 10,000 connections, at no more than 16 KiB each on software") {
    const std::size_t each = resident_bytes_of_idle_connection(*this);
    if (!setting().is_lab()) CHECK(each <= 16 * KiB);
}

TEST_CASE_FIXTURE(SecretRig,
                  "a server with a secret holds 10,000 connections, at no more than 32 KiB each on software") {
    const ScopedVariable servers_secret("TEST_SECRET", the_secret.c_str());
    const std::size_t each = resident_bytes_of_idle_connection(*this);
    if (!setting().is_lab()) CHECK(each <= 32 * KiB);
    const bool is_on_tcp = !setting().is_lab() && !setting().shares_memory;
    CHECK(std::ranges::all_of(connected, [&](const Side& side) { return side.is_encrypted() == is_on_tcp; }));
}

TEST_CASE_FIXTURE(Rig, "after 100,000 cycles of connect and close, descriptors, memory and RDMA resources are back") {
    std::size_t ends = 0;
    const auto note_end = [&](const Error& error) {
        CHECK_SUCCESS(error);
        ++ends;
    };
    const auto serve = [&](const Endpoint& peer) {
        peer.recv([](Buffer) {});
        peer.on_close(note_end);
    };
    const Listener listener = server_session->listen(host + ":0", serve, server_options);
    const auto cycle = [&](std::size_t count) {
        for (; count > 0; --count) {
            const std::size_t before = ends;
            const Dialled dialled = dial(listener.address());
            REQUIRE_MESSAGE(!dialled.error, dialled.error);
            dialled.endpoint.send("one message");
            dialled.endpoint.on_close(note_end);
            dialled.endpoint.close();
            run_until([&] { return ends == before + 2; });
        }
        run_for(200ms);
    };

    cycle(50); // opens the device, and fills the caches
    const std::set<int> descriptors = open_descriptors();
    const std::string resources = rdma_resources();
    const std::size_t heap = heap_in_use();
    const std::size_t resident = status_of("VmRSS");
    const std::size_t pinned = status_of("VmPin");
    const std::size_t count = setting().scaled(100'000, 2000);
    cycle(count);

    MESSAGE("heap before and after: ", heap, " and ", heap_in_use(), " bytes");
    CHECK(heap_in_use() < heap + 16 * KiB); // the smallest leak would be 32 bytes a cycle
    CHECK(status_of("VmRSS") < resident + 1024);
    CHECK(status_of("VmPin") == pinned);
    CHECK(open_descriptors() == descriptors);
    CHECK(rdma_resources() == resources);
}
