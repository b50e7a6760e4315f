// Each direction changes its key by volume.

#include "encryption/tap_rig.hpp"

using namespace test;

namespace {

constexpr std::size_t bytes_per_key = 256 * MiB;

/// No other record is so short.
bool is_key_update(const std::string& record) {
    return record.size() == record_header_size + 22;
}

/// Sends a cycle of messages, a few at a time, and checks each as it arrives.
class LongTransfer {
public:
    LongTransfer(Endpoint sender, const Endpoint& receiver, std::size_t total_size)
        : sender_(std::move(sender)), total_(total_size / message_size) {
        receiver.recv([this](Buffer message) {
            CHECK((message.text() == message_number(received_)));
            ++received_;
        });
        for (int depth = 0; depth < 4; ++depth) send_next();
    }

    bool is_done() const { return received_ == total_; }
    std::size_t bytes_received() const { return received_ * message_size; }

private:
    static constexpr std::size_t message_size = MiB;

    static const std::string& message_number(std::size_t number) {
        static const std::array cycle{pattern(message_size, 0), pattern(message_size, 1), pattern(message_size, 2)};
        return cycle[number % cycle.size()];
    }

    void send_next() {
        if (sent_ == total_) return;
        sender_.send(borrow(message_number(sent_)), [this](const Error& error) {
            if (!error) send_next();
        });
        ++sent_;
    }

    Endpoint sender_;
    std::size_t total_;
    std::size_t sent_ = 0;
    std::size_t received_ = 0;
};

/// Notes the position of each KeyUpdate.
void watch_key_updates(Lane& lane, std::vector<std::size_t>& positions) {
    lane.on_unit = [&lane, &positions](const std::string& record) {
        if (is_key_update(record)) positions.push_back(lane.position());
        lane.pass(record);
    };
}

} // namespace

TEST_CASE_FIXTURE(TapRig, "both directions change their keys after every 256 MiB, and no byte suffers") {
    const Pair pair = connect(tap.address());
    std::array<std::vector<std::size_t>, 2> updates;
    watch_key_updates(tap.to_server, updates[0]);
    watch_key_updates(tap.to_client, updates[1]);
    constexpr std::size_t size = 2 * bytes_per_key + 8 * MiB;
    LongTransfer out(pair.client, pair.server, size);
    LongTransfer back(pair.server, pair.client, size);
    run_until([&] { return (out.is_done() && back.is_done()) || !pair.client.is_open(); }, 300s);
    pair.client.close();
    CHECK_SUCCESS(await(pair.client.closed));
    CHECK_SUCCESS(await(pair.server.closed));
    CHECK(out.is_done());
    CHECK(back.is_done());

    for (const std::vector<std::size_t>& positions : updates) {
        REQUIRE(positions.size() == 2);
        for (const std::size_t volume : {positions[0], positions[1] - positions[0]}) {
            CHECK(volume >= bytes_per_key);
            CHECK(volume < bytes_per_key + 2 * MiB); // the headers and tags of the records count here
        }
    }
}

TEST_CASE("a stream fails where its KeyUpdate is missing") {
    for (const Direction direction : both_directions) {
        INFO(name_of(direction));
        TapRig rig;
        const Path path = rig.connect_through_tap(direction);
        std::vector<std::size_t> dropped;
        path.lane.on_unit = [&](const std::string& record) {
            if (is_key_update(record)) {
                dropped.push_back(path.lane.position());
            } else {
                path.lane.pass(record);
            }
        };
        LongTransfer transfer(path.sender, path.receiver, bytes_per_key + 8 * MiB);
        rig.run_until([&] { return transfer.is_done() || path.receiver.closed.calls() == 1; }, 300s);
        REQUIRE(dropped.size() == 1);
        REQUIRE(transfer.bytes_received() < dropped[0]);
        CHECK(transfer.bytes_received() > dropped[0] - 4 * MiB);
        CHECK(path.receiver.closed.error());
        CHECK(rig.await(path.sender.closed));
    }
}
