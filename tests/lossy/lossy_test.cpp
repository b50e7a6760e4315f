// Sends, writes and reads on rxe at 3% packet loss. It runs in the lab, as root.

#include "devices/lab.hpp"
#include "lossy/loss.hpp"
#include "support/bare_verbs.hpp"
#include "support/own_process.hpp"

#include <algorithm>
#include <iostream>

using namespace test;

namespace {

constexpr std::size_t slots = 4;
constexpr std::size_t slot_size = 200 * KiB;

/// Keeps messages, writes and reads going at once, and verifies every byte of each.
class Workload {
public:
    Workload(LabRig& rig, const Pair& pair, std::size_t rounds)
        : client_(pair.client), server_(pair.server), rounds_(rounds),
          readable_region_(rig.server_session->expose(readable_, Access::read)),
          writable_region_(rig.server_session->expose(writable_, Access::write)),
          readable_key_(readable_region_.key(server_)), writable_key_(writable_region_.key(server_)) {
        server_.recv([this](Buffer message) { on_message(message); });
        client_.recv([this](Buffer) { step_done(); });
        for (std::size_t slot = 0; slot < slots; ++slot) start_round();
    }

    bool is_done() const { return steps_done_ == 2 * rounds_; }

    std::size_t wrong_messages = 0;
    std::size_t wrong_writes = 0;
    std::size_t wrong_reads = 0;
    std::size_t bytes = 0;

private:
    /// Mostly a few packets, and now and then enough for the library to offer the message for reading.
    static std::size_t size_of(std::size_t round, std::size_t kind) {
        std::minstd_rand random(static_cast<unsigned>(round * 3 + kind + 1));
        random.discard(2);
        const std::size_t most = random() % 50 == 0 ? slot_size : 8 * KiB;
        return 1 + random() % most;
    }

    void start_round() {
        const std::size_t round = started_++;
        client_.write(writable_key_.slice(round % slots * slot_size, slot_size), pattern(size_of(round, 0), round));
        client_.send(pattern(size_of(round, 1), round));
        const std::size_t offset = round * 131 % slot_size;
        const std::size_t size = size_of(round, 2);
        client_.read(readable_key_.slice(offset, size), [this, offset, size](const Error& error, Buffer data) {
            if (error) return;
            wrong_reads += data.text() == std::string_view(readable_).substr(offset, size) ? 0U : 1U;
            bytes += size;
            step_done();
        });
    }

    /// A message proves that the write before it is in place.
    void on_message(const Buffer& message) {
        const std::size_t round = arrived_++;
        const auto written = bytes_of(writable_).subspan(round % slots * slot_size, size_of(round, 0));
        wrong_writes += is_pattern(written, round) ? 0U : 1U;
        wrong_messages += message.size() == size_of(round, 1) && is_pattern(message, round) ? 0U : 1U;
        bytes += written.size() + message.size();
        server_.send("checked");
    }

    void step_done() {
        ++steps_done_;
        // A slot is written again only once its last write has been checked.
        if (started_ < rounds_ && started_ < arrived_ + slots && started_ < steps_done_ / 2 + slots) start_round();
    }

    Endpoint client_;
    Endpoint server_;
    std::size_t rounds_;
    const std::string readable_ = pattern(2 * slot_size);
    std::string writable_ = std::string(slots * slot_size, '.');
    Region readable_region_;
    Region writable_region_;
    RemoteKey readable_key_;
    RemoteKey writable_key_;
    std::size_t started_ = 0;
    std::size_t arrived_ = 0;
    std::size_t steps_done_ = 0;
};

/// Keeps reads, through staging and in place, and atomics going between writes, until the connection fails.
class Fetches {
public:
    Fetches(LabRig& rig, const Pair& pair)
        : client_(pair.client), target_(rig.client_session->allocate(slots * slot_size)),
          readable_region_(rig.server_session->expose(readable_, Access::read)),
          counters_region_(rig.server_session->expose(counters_, Access::read_write)),
          readable_key_(readable_region_.key(pair.server)), counters_key_(counters_region_.key(pair.server)) {
        for (std::size_t slot = 0; slot < slots; ++slot) start_round(slot);
    }

private:
    void start_round(std::size_t slot) {
        const std::size_t round = started_++;
        const std::size_t offset = round * 131 % KiB;
        const std::size_t size = (1 + round % 12) * KiB + round % 3; // the last packet may have a single byte
        const std::span<std::byte> target = target_.bytes().subspan(slot * slot_size, size);
        client_.write(counters_key_.slice(8, 8), "whatever", [](const Error&) {});
        client_.fetch_add(counters_key_, 1, [round](const Error& error, std::uint64_t old_value) {
            if (!error) CHECK(old_value == round);
        });
        client_.read(readable_key_.slice(offset, size), borrow(target), [=, this](const Error& error) {
            if (error) return;
            CHECK(std::ranges::equal(target, bytes_of(readable_).subspan(offset, size)));
            start_round(slot);
        });
    }

    Endpoint client_;
    Buffer target_;
    const std::string readable_ = pattern(16 * KiB);
    std::array<std::uint64_t, 2> counters_{};
    Region readable_region_;
    Region counters_region_;
    RemoteKey readable_key_;
    RemoteKey counters_key_;
    std::size_t started_ = 0;
};

/// Two hosts with rxe, between which a cable loses packets once `loss.is_on` is set.
struct LossyCable {
    explicit LossyCable(bool hides_rxe_fault) : loss(hides_rxe_fault) {}

    Loss loss;
    const Cable cable{{.near_device = "rxe", .far_device = "rxe", .filter = loss.filter()}};
};

struct LossyRig : LossyCable, LabRig {
    struct Settings {
        bool hides_rxe_fault;
        std::chrono::milliseconds ack_timeout;
    };

    explicit LossyRig(const Settings& settings) : LossyCable(settings.hides_rxe_fault) {
        host = Cable::far;
        client_options.source_address = Cable::near;
        client_options.ack_timeout = server_options.ack_timeout = settings.ack_timeout;
    }
};

} // namespace

TEST_CASE("at 3% packet loss, every byte of every send, write and read arrives") {
    if (!in_own_process()) return;
    LossyRig rig({.hides_rxe_fault = true, .ack_timeout = 30ms});
    const Pair pair = rig.connect();
    rig.loss.is_on = true;
    constexpr std::size_t rounds = 5000;
    const Workload load(rig, pair, rounds);
    rig.run_until([&] { return load.is_done() || !pair.client.is_open(); }, 800s);
    std::cout << "uvrdma: " << rounds << " sends, writes and reads each, " << load.bytes / MiB << " MiB; "
              << rig.loss.lost << " of " << rig.loss.seen << " packets lost; " << rig.loss.late_acks
              << " late acknowledgements hidden\n";
    CHECK_SUCCESS(pair.client.closed.error());
    CHECK(load.is_done());
    CHECK(load.wrong_messages == 0);
    CHECK(load.wrong_writes == 0);
    CHECK(load.wrong_reads == 0);
    CHECK(rig.loss.lost * 100 > rig.loss.seen * 2);
}

TEST_CASE("at 3% packet loss, messages that go through windows arrive, among small ones and writes") {
    if (!in_own_process()) return;
    LossyRig rig({.hides_rxe_fault = true, .ack_timeout = 30ms});
    const Pair pair = rig.connect();
    std::string target(4 * KiB, '.');
    const Region region = rig.server_session->expose(target, Access::write);
    pair.server.collect();
    rig.loss.is_on = true;

    constexpr std::size_t rounds = 200;
    std::vector<std::string> expected;
    for (std::size_t round = 0; round < rounds; ++round) {
        const std::string text = pattern(64 * KiB + round, round);
        Buffer message = rig.client_session->allocate(text.size());
        std::ranges::copy(bytes_of(text), message.begin());
        pair.client.write(region.key(pair.server), pattern(target.size()));
        pair.client.send("small");
        pair.client.send(std::move(message));
        expected.insert(expected.end(), {"small", text});
    }
    rig.run_until([&] { return pair.server.messages.size() == expected.size() || !pair.client.is_open(); }, 600s);
    CHECK_SUCCESS(pair.client.closed.error());
    CHECK((pair.server.messages == expected));
    CHECK(rig.loss.lost * 100 > rig.loss.seen * 2);
}

TEST_CASE("when rxe leaves reads and atomics unfinished, they fail, and none gives a wrong result") {
    if (!in_own_process()) return;
    LossyRig rig({.hides_rxe_fault = false, .ack_timeout = 2ms}); // a short one makes late acknowledgements common
    const Listener listener = rig.listen();
    int noticed = 0;
    for (int count = 0; count < 200 && noticed < 10; ++count) {
        rig.loss.is_on = false;
        const Pair pair = rig.connect(listener);
        rig.loss.is_on = true;
        const Fetches fetches(rig, pair);
        const Error error = rig.await(pair.client.closed);
        if (contains(error.message(), "unfinished read")) ++noticed;
        pair.server.abort();
        rig.await(pair.server.closed);
    }
    CHECK(noticed == 10);
}

// If the first variant fails, the lab's kernel has been mended, and the test above need no longer hide anything.
TEST_CASE("on bare verbs, rxe reports an unfinished read as a success, unless late acknowledgements are hidden") {
    const auto variant = in_own_process({"shown", "hidden"});
    if (!variant) return;
    LossyCable link(*variant == "hidden");
    BarePair pair({.host = Cable::far, .source = Cable::near});
    const std::string data = pattern(BareEnd::memory_size);
    data.copy(pair.server.memory.data(), data.size());
    const auto offset_of = [](std::size_t round) { return (1 + round % slots) * slot_size; };
    const auto size_of = [](std::size_t round) { return 1 + round * 557 % (8 * KiB); };
    const auto start_round = [&](std::size_t round) {
        std::fill_n(&pair.client.memory[offset_of(round)], size_of(round), '.');
        pair.client.post(pair.request(IBV_WR_RDMA_WRITE, size_of(round + 7)));
        pair.client.post(pair.request(IBV_WR_RDMA_READ, size_of(round), offset_of(round)));
    };

    link.loss.is_on = true;
    const std::size_t rounds = *variant == "hidden" ? 5000 : 50'000;
    std::size_t round = 0;
    bool is_wrong = false;
    for (std::size_t first = 0; first < slots; ++first) start_round(first);
    for (; round < rounds && !is_wrong; ++round) {
        REQUIRE(pair.client.next_completion().status == IBV_WC_SUCCESS);
        REQUIRE(pair.client.next_completion().status == IBV_WC_SUCCESS);
        const std::string_view read(&pair.client.memory[offset_of(round)], size_of(round));
        is_wrong = read != std::string_view(data).substr(offset_of(round), size_of(round));
        start_round(round + slots);
    }
    std::cout << "bare verbs, " << link.loss.late_acks << " late acknowledgements " << *variant << ": read " << round
              << (is_wrong ? " was wrong\n" : " and all before it were right\n");
    CHECK(is_wrong == (*variant == "shown"));
}
