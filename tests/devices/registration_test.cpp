// Which memory is registered, for whom, and for how long.

#include "devices/lab.hpp"
#include "devices/registrations.hpp"
#include "support/own_process.hpp"
#include "support/process.hpp"

#include <sstream>

using namespace test;

namespace {

/// The keys of all registrations of `size` bytes, as the kernel lists them.
std::vector<RemoteKey> keys_to(std::size_t size) {
    std::istringstream list(
        shell("rdma resource show mr | sed -n '/ mrlen " + std::to_string(size) + R"( /s/.*rkey \([^ ]*\).*/\1/p')"));
    std::vector<RemoteKey> keys;
    for (std::uint32_t rkey = 0; list >> std::hex >> rkey;) {
        keys.emplace_back(registered_address_of(rkey), rkey, size);
    }
    return keys;
}

struct RegistrationRig : LabRig {
    void send_and_await(const Pair& pair, Payload message) {
        const Outcome sent;
        pair.client.send(std::move(message), sent.completion());
        CHECK_SUCCESS(await(sent));
    }

    void write_and_await(const Pair& pair, const Buffer& data) {
        std::string target(data.size(), '.');
        const Region region = server_session->expose(target, Access::write);
        const Outcome flushed;
        pair.client.write(region.key(pair.server), borrow(data.bytes()), [](const Error&) {});
        pair.client.flush(flushed.completion());
        CHECK_SUCCESS(await(flushed));
    }

    /// Whether the server of a new connection can read the client's memory with `key`.
    bool opens(const RemoteKey& key) {
        const Outcome read;
        connect().server.read(key, read.read_completion());
        return !await(read);
    }
};

} // namespace

TEST_CASE_FIXTURE(RegistrationRig, "a buffer from allocate stays registered until it ends, and not for peers") {
    on_each_device();
    const Pair pair = connect();
    pair.server.collect();
    Buffer buffer = client_session->allocate(300'000);
    write_and_await(pair, buffer);
    send_and_await(pair, borrow(buffer.bytes()));
    const std::vector<RemoteKey> keys = keys_to(buffer.size());
    REQUIRE(keys.size() == 1);
    CHECK_FALSE(opens(keys[0]));

    buffer = {};
    CHECK(keys_to(300'000).empty());
}

TEST_CASE_FIXTURE(RegistrationRig, "borrowing from a region does not open it to peers") {
    on_each_device();
    const Pair pair = connect();
    pair.server.collect();
    std::string secret = pattern(600'000);
    const Region region = client_session->expose(secret, Access::read_write);
    const auto part = std::span(secret).first(300'000);
    std::string theirs(part.size(), '.');
    const Region target = server_session->expose(theirs, Access::read_write);
    pair.client.write(target.key(pair.server), borrow(part), [](const Error&) {});
    send_and_await(pair, borrow(part));

    const std::vector<RemoteKey> keys = keys_to(secret.size());
    REQUIRE_FALSE(keys.empty()); // the write has registered it, for the device's own use
    for (const RemoteKey& key : keys) CHECK_FALSE(opens(key));
    CHECK(opens(region.key(pair.client)));
}

TEST_CASE_FIXTURE(RegistrationRig, "a forked child that ends its copy of a region leaves the parent's key alone") {
    on_each_device();
    const Pair pair = connect();
    const std::string memory = pattern(100);
    Region region = client_session->expose(memory, Access::read);
    const RemoteKey key = region.key(pair.client);
    CHECK(signal_that_ends([&] { region = {}; }) == 0);
    CHECK(opens(key));
}

TEST_CASE("a region that fits the locked-memory limit still fits after buffers from allocate were used") {
    const auto variant =
        in_own_process({"rxe, freed", "siw, kept", "rxe, kept by a daemon"}, as_ordinary_user(8 * MiB));
    if (!variant) return;
    RegistrationRig rig;
    rig.host = device_of_type(*variant).host;
    if (variant->ends_with("daemon")) become_daemon(rig.loop);
    rig.run_for(1ms);
    const Pair pair = rig.connect();
    std::string memory(5 * MiB, '.');
    const auto expose = [&] {
        const Region region = rig.client_session->expose(memory, Access::read);
        region.key(pair.client);
    };
    CHECK_SUCCESS(thrown_by(expose));

    std::vector<Buffer> buffers(7);
    for (Buffer& buffer : buffers) {
        buffer = rig.client_session->allocate(500'000);
        rig.write_and_await(pair, buffer);
    }
    CHECK(status_of("VmPin") * KiB > 3 * MiB);
    if (variant->ends_with("freed")) buffers.clear();
    CHECK_SUCCESS(thrown_by(expose));
}

TEST_CASE_FIXTURE(LabRig, "the receives that a busy connection has added are unlocked once it is idle") {
    on_each_device();
    const Pair pair = connect();
    const std::uint64_t at_first = pair.server.counters().registered_bytes;
    std::uint64_t most = 0;
    pair.server.recv([&](Buffer) { most = std::max(most, pair.server.counters().registered_bytes); });
    for (int count = 0; count < 1000; ++count) pair.client.send(pattern(3000));
    run_until([&] { return pair.server.counters().messages_received == 1000; });
    CHECK(most > at_first);
    poll_until([&] { return pair.server.counters().registered_bytes == at_first; }, 20s);
    check_works(pair);
}
