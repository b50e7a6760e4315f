#include "support/rig.hpp"

#include <random>

using namespace test;

namespace {

/// Sends messages of random sizes, mixed with reads and writes, and checks what the other side sends.
class Talker {
public:
    Talker(Session& session, Side& side, std::uint64_t seed, std::size_t count)
        : side_(side), random_(seed), count_(count), region_(session.expose(memory_, Access::read_write)) {}

    void start(const Talker& peer) {
        key_ = peer.region_.key(peer.side_);
        side_.recv([this, &peer](Buffer message) {
            if (message.size() != peer.sizes_.at(received_) || !is_pattern(message, received_)) ++faults_;
            ++received_;
        });
        for (int depth = 0; depth < 8; ++depth) send_next();
        check_memory();
    }

    bool is_done() const { return (received_ == count_ && sent_ == count_ && !checking_) || !side_.is_open(); }
    std::size_t received() const { return received_; }
    std::size_t faults() const { return faults_; }
    std::size_t checks() const { return checks_; }

private:
    /// Every order of magnitude is as likely as any other.
    std::size_t random_size(unsigned bits) { return random_() % ((std::size_t{1} << (random_() % (bits + 1))) + 1); }

    void send_next() {
        if (sizes_.size() == count_) return;
        sizes_.push_back(random_size(22));
        side_.send(pattern(sizes_.back(), sizes_.size() - 1), [this](const Error& error) {
            faults_ += error ? 1 : 0;
            ++sent_;
            send_next();
            if (!checking_) check_memory();
        });
    }

    void check_memory() {
        const std::size_t size = random_size(18);
        const RemoteKey part = key_.slice(random_() % (key_.size() - size + 1), size);
        checking_ = true;
        side_.write(part, pattern(size, ++checks_));
        side_.read(part, [this, size](const Error& error, Buffer data) {
            if (error || data.size() != size || !is_pattern(data, checks_)) ++faults_;
            checking_ = false;
        });
    }

    Side& side_;
    std::mt19937_64 random_;
    std::size_t count_;
    std::string memory_ = std::string(256 * KiB, '.');
    Region region_;
    RemoteKey key_;
    std::vector<std::size_t> sizes_;
    std::size_t sent_ = 0;
    std::size_t received_ = 0;
    std::size_t checks_ = 0;
    std::size_t faults_ = 0;
    bool checking_ = false;
};

} // namespace

TEST_CASE_FIXTURE(Rig, "both sides send messages of random sizes up to 4 MiB at once, mixed with reads and writes") {
    const auto [server, client] = connect();
    const std::size_t count = setting().scaled(10'000, 1000);
    Talker one(*server_session, server, 1, count);
    Talker other(*client_session, client, 2, count);
    one.start(other);
    other.start(one);
    run_until([&] { return one.is_done() && other.is_done(); }, 600s);
    for (const Talker* talker : {&one, &other}) {
        CHECK(talker->received() == count);
        CHECK(talker->faults() == 0);
        CHECK(talker->checks() > count / 100);
    }
    CHECK_SUCCESS(server.closed.error());
    CHECK_SUCCESS(client.closed.error());
}

TEST_CASE_FIXTURE(Rig, "a message of the default max_message_size passes") {
    const auto [server, client] = connect();
    std::optional<bool> is_intact;
    server.recv([&](Buffer message) { is_intact = message.size() == 64 * MiB && is_pattern(message, 1); });
    client.send(pattern(64 * MiB));
    run_until([&] { return is_intact.has_value(); }, 300s);
    CHECK(*is_intact);
}

TEST_CASE_FIXTURE(Rig, "send then close at once delivers everything, 1,000 times of 1,000") {
    constexpr std::size_t count = 1000;
    std::size_t delivered = 0;
    std::size_t clean_ends = 0;
    std::size_t ends = 0;
    const auto note_end = [&](const Error& error) {
        CHECK_SUCCESS(error);
        clean_ends += error ? 0 : 1;
        ++ends;
    };
    const Listener listener = server_session->listen(
        setting().host + ":0",
        [&](const Endpoint& peer) {
            peer.recv([&](Buffer message) { delivered += is_pattern(message, message.size()) ? 1 : 0; });
            peer.on_close(note_end);
        },
        server_options);
    for (std::size_t round = 0; round < count; ++round) {
        const Dialled dialled = dial(listener.address());
        REQUIRE_MESSAGE(!dialled.error, dialled.error);
        for (const std::size_t size : {round, round % 100 == 0 ? 200 * KiB : 10 * round}) {
            dialled.endpoint.send(pattern(size, size));
        }
        dialled.endpoint.close();
        dialled.endpoint.on_close(note_end);
        run_until([&] { return ends == 2 * (round + 1); });
    }
    CHECK(delivered == 2 * count);
    CHECK(clean_ends == 2 * count);
}
