// What a peer or a caller can make grow is bounded. budget_test.cpp has the memory that a session lends.

#include "support/subscriber.hpp"

#include <algorithm>

using namespace test;

TEST_CASE_FIXTURE(Rig, "flushes have a limit, which a full queue does not use up") {
    client_options.max_queued_bytes = 4 * KiB;
    const Pair pair = connect();
    pair.server.collect();
    pair.client.send(pattern(8 * KiB));
    const std::vector<Outcome> flushes(1025);
    for (const Outcome& flush : flushes) pair.client.flush(flush.completion());
    check_error(await(flushes.back()), std::errc::no_buffer_space, {"1024 flushes", "max_queued_bytes"});
    CHECK_SUCCESS(await(flushes[1023]));
    check_works(pair);
}

TEST_CASE_FIXTURE(Rig, "a group's sends count against max_queued_bytes until their callbacks have run") {
    drop_secret();
    const Group group =
        client_session->join(own_group(), {.network_interface = host, .send_only = true, .max_queued_bytes = 32 * KiB});
    const Outcome joined;
    group.on_join(joined.completion());
    CHECK_SUCCESS(await(joined));

    const std::vector<Outcome> sends(100);
    for (const Outcome& send : sends) group.send(pattern(500), send.completion());
    run_until([&] { return std::ranges::all_of(sends, [](const Outcome& send) { return send.calls() == 1; }); });
    CHECK_SUCCESS(sends.front().error());
    check_error(sends.back().error(), std::errc::no_buffer_space, {"max_queued_bytes"});

    const Outcome later;
    group.send("room again", later.completion());
    CHECK_SUCCESS(await(later));
}
