// Sizes past 32 bits. It needs 11 GiB of memory.

#include "support/rig.hpp"

using namespace test;

constexpr std::size_t huge = 5 * GiB;

TEST_CASE_FIXTURE(Rig, "one message of 5 GiB passes") {
    server_options.max_message_size = huge;
    const Pair pair = connect();
    std::optional<bool> is_intact;
    pair.server.recv([&](Buffer message) { is_intact = message.size() == huge && is_pattern(message, 1); });
    pair.client.send(pattern(huge));
    run_until([&] { return is_intact.has_value(); }, 600s);
    CHECK(*is_intact);
}

TEST_CASE_FIXTURE(Rig, "one write of 5 GiB passes, and so does a read") {
    const Pair pair = connect();
    Buffer memory = server_session->allocate(huge);
    const Region region = server_session->expose(memory, Access::read_write);
    const RemoteKey key = region.key(pair.server);
    std::string own = pattern(huge);
    const Outcome written;
    const Outcome flushed;
    pair.client.write(key, borrow(own), written.completion());
    pair.client.flush(flushed.completion());
    run_until([&] { return flushed.calls() == 1; }, 600s);
    CHECK_SUCCESS(await(written));
    CHECK(is_pattern(memory, 1));

    fill_pattern(memory.bytes(), 2);
    const Outcome read;
    pair.client.read(key, borrow(own), read.completion());
    run_until([&] { return read.calls() == 1; }, 600s);
    CHECK(is_pattern(bytes_of(own), 2));
}
