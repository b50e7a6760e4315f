#include "support/c_rig.hpp"

using namespace test;

namespace {

/// A C endpoint with a small queue, whose peer takes no messages until it is resumed.
struct CQueueRig : CRig {
    Side& open() {
        c_server_options.max_queued_bytes = 64 * KiB;
        Side& peer = be_called();
        peer.pause();
        return peer;
    }

    /// The oldest operation does not count, so it takes two copies.
    void fill_queue() {
        for (int count = 0; count < 2; ++count) {
            REQUIRE(uvrdma_send(log.endpoint, large.data(), large.size(), nullptr, nullptr) == 0);
        }
    }

    const std::string large = pattern(8 * MiB);
    Log drained;
};

} // namespace

TEST_CASE_FIXTURE(CQueueRig, "C: a refusal for room comes by callback, and fails all that is started before that") {
    const Side& peer = open();
    std::string memory(8, '.');
    const Region region = client_session->expose(memory, Access::read_write);
    const uvrdma_remote_key_t key = c_key_of(region.key(peer));
    fill_queue();
    CHECK(uvrdma_write(log.endpoint, &key, "refused", 7, Log::on_done, &log) == 0);
    CHECK(uvrdma_send(log.endpoint, "commit", 6, Log::on_done, &log) == 0);
    CHECK(uvrdma_flush(log.endpoint, Log::on_done, &log) == 0);
    CHECK(uvrdma_drain(log.endpoint, Log::on_done, &drained) == 0);
    CHECK(log.statuses.empty());
    for (int count = 0; count < 3; ++count) CHECK(next() == UV_ENOBUFS);
    CHECK(contains(log.cause, "max_queued_bytes"));

    peer.resume();
    CHECK(next(drained) == 0);
    CHECK(uvrdma_send(log.endpoint, "again", 5, Log::on_done, &log) == 0);
    CHECK(next() == 0);
    await_messages(peer, 3);
    CHECK(peer.messages.back() == "again");
    CHECK(memory == "........");
}

TEST_CASE_FIXTURE(CQueueRig, "C: lent memory does not fill the queue, and a close sends all of it") {
    const Side& peer = open();
    constexpr int count = 4;
    for (int index = 0; index < count; ++index) {
        CHECK(uvrdma_send(log.endpoint, large.data(), large.size(), Log::on_done, &log) == 0);
    }
    CHECK(uvrdma_send(log.endpoint, "last", 4, nullptr, nullptr) == 0);
    CHECK(uvrdma_queued_bytes(log.endpoint) > uvrdma_max_queued_bytes(log.endpoint));
    uvrdma_close(log.endpoint, Log::on_done, &log);
    peer.resume();
    for (int index = 0; index <= count; ++index) CHECK(next() == 0);
    await_messages(peer, count + 1);
    CHECK(peer.messages.back() == "last");
}

TEST_CASE_FIXTURE(CQueueRig, "C: a drain waits for room, and hears of the end before the handle is freed") {
    const Side& peer = open();
    check_refused(uvrdma_drain(log.endpoint, nullptr, nullptr), "needs a callback");
    fill_queue();
    CHECK(uvrdma_drain(log.endpoint, Log::on_done, &log) == 0);
    run_for(20ms);
    CHECK(log.statuses.empty());
    SUBCASE("an abort") {
        uvrdma_abort(log.endpoint);
        CHECK(next() == UV_ECONNABORTED);
    }
    SUBCASE("a close") {
        uvrdma_close(log.endpoint, Log::on_done, &log);
        check_refused(uvrdma_drain(log.endpoint, Log::on_done, &log), "is closed", UV_ENOTCONN);
        peer.resume();
        CHECK(next() == UV_ENOTCONN);
        CHECK(next() == 0);
    }
}
