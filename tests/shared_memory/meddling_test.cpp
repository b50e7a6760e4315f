// The rings change at random while both sides use them.

#include "shared_memory/local_rig.hpp"

#include <sys/mman.h>

#include <atomic>
#include <random>
#include <thread>

using namespace test;

namespace {

constexpr std::size_t max_message_size = 256 * KiB;

/// Keeps changing a connection's rings from another thread, through a mapping of its own.
class Meddler {
public:
    Meddler(std::span<std::byte> rings, unsigned seed) : dice_(seed) {
        void* copy = mremap(rings.data(), 0, rings.size(), MREMAP_MAYMOVE);
        REQUIRE(copy != MAP_FAILED);
        rings_ = {static_cast<std::uint8_t*>(copy), rings.size()};
        thread_ = std::thread([this] {
            while (!is_over_) flicker();
        });
    }
    Meddler(const Meddler&) = delete;
    Meddler& operator=(const Meddler&) = delete;
    ~Meddler() {
        is_over_ = true;
        thread_.join();
        munmap(rings_.data(), rings_.size());
    }

private:
    /// A byte has another value for a moment, so that two reads of it differ. Now and then it keeps that value.
    void flicker() {
        const std::span ring = rings_.subspan(dice_() % 2 * MiB, MiB);
        const std::uint64_t read_position = std::atomic_ref(*reinterpret_cast<std::uint64_t*>(&ring[128]));
        // Headers begin at a line. Those that matter are the ring's own, and those just ahead of the reader.
        const std::size_t line = dice_() % 16 == 0 ? dice_() % 4 : read_position / 64 + dice_() % 64;
        const std::atomic_ref byte(ring[(line * 64 + dice_() % 32) % MiB]);
        const auto change = static_cast<std::uint8_t>(dice_());
        byte.fetch_xor(change);
        if (dice_() % 2048 != 0) byte.fetch_xor(change);
    }

    std::minstd_rand dice_;
    std::span<std::uint8_t> rings_;
    std::atomic<bool> is_over_ = false;
    std::thread thread_;
};

/// Runs every kind of operation, over and over, until the connection ends.
struct Traffic {
    void start_round() {
        const std::size_t size = dice() % (std::size_t{16} << dice() % 14);
        client.send(pattern(size));
        client.send(pattern(size / 64));
        client.write(key.slice(0, size % key.size()), pattern(size % key.size()));
        client.fetch_add(key.slice(0, 8), 1, [](const Error&, std::uint64_t) {});
        client.read(key.slice(0, 1 + size % key.size()), [this](const Error& error, Buffer) {
            if (!error) start_round();
        });
    }

    Endpoint client;
    RemoteKey key;
    std::minstd_rand dice;
};

} // namespace

TEST_CASE_FIXTURE(LocalRig, "a peer that changes the rings while they are read can only end its own connection") {
    server_options.max_message_size = max_message_size;
    const Listener listener = listen();
    const Pair bystander = connect(listener);
    const std::vector<std::span<std::byte>> bystanders_rings = mapped_rings();
    const auto is_new = [&](std::span<std::byte> rings) {
        return rings.data() != bystanders_rings.at(0).data() && rings.data() != bystanders_rings.at(1).data();
    };
    std::string memory(3 * 16 * KiB, '.');
    const Region region = server_session->expose(std::span(memory).subspan(16 * KiB, 16 * KiB), Access::read_write);

    std::size_t ended = 0;
    for (unsigned seed = 1; seed <= 200 || ended == 0; ++seed) {
        REQUIRE(seed < 5000);
        const Pair pair = connect(listener);
        REQUIRE(pair.server.shares_memory());
        pair.server.recv([](Buffer message) { CHECK(message.size() <= max_message_size); });
        Traffic traffic{pair.client, region.key(pair.server), std::minstd_rand(seed)};
        const std::vector<std::span<std::byte>> all_rings = mapped_rings();
        const Meddler meddler(*std::ranges::find_if(all_rings, is_new), seed);
        traffic.start_round();
        if (run_within([&] { return pair.client.closed.calls() > 0; }, 20ms)) ++ended;
        pair.client.abort();
        pair.server.abort();
        await(pair.client.closed);
        await(pair.server.closed);
    }
    MESSAGE(ended, " connections noticed a change");
    CHECK((memory.substr(0, 16 * KiB) + memory.substr(32 * KiB) == std::string(32 * KiB, '.')));
    check_works(bystander);
}
