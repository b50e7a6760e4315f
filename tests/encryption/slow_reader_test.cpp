// A record that is sealed cannot be made again, so the sender must keep what a full socket does not take.

#include "encryption/tap_rig.hpp"

#include <poll.h>

#include <random>

using namespace test;

namespace {

/// The kernel would let the buffer grow until it holds all that the peer's credit allows.
void limit_send_buffer(int socket) {
    const int size = 64 * KiB;
    REQUIRE(setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &size, sizeof size) == 0);
}

bool is_full(int socket) {
    pollfd room{socket, POLLOUT, 0};
    return poll(&room, 1, 0) == 0;
}

/// The sender queues `count` messages and its close. The tap reads them in sips, and stops after each.
void check_slow_reader(Direction direction, std::size_t count, const std::function<std::size_t(std::size_t)>& size_of) {
    INFO(name_of(direction));
    TapRig rig;
    const Path path = rig.connect_through_tap(direction);
    const int socket = rig.tap.senders_socket(path.lane);
    limit_send_buffer(socket);
    std::size_t intact = 0;
    std::size_t received = 0;
    path.receiver.recv([&](Buffer message) {
        if (message.size() == size_of(received) && is_pattern(message, received)) ++intact;
        ++received;
    });
    for (std::size_t number = 0; number < count; ++number) path.sender.send(pattern(size_of(number), number));
    path.sender.close();

    std::mt19937 generator(1);
    std::size_t stops_with_full_socket = 0;
    while (path.receiver.closed.calls() == 0) {
        path.lane.allowance = 1 + generator() % (200 * KiB);
        rig.tap.pump();
        rig.run_until([&] { return path.lane.allowance == 0 || path.receiver.closed.calls() == 1; });
        rig.run_for(2ms);
        if (received < count && is_full(socket)) ++stops_with_full_socket;
    }
    path.lane.allowance = SIZE_MAX;
    rig.tap.pump();
    CHECK(stops_with_full_socket >= 5);
    CHECK(received == count);
    CHECK(intact == count);
    CHECK_SUCCESS(path.receiver.closed.error());
    CHECK_SUCCESS(rig.await(path.sender.closed));
}

} // namespace

TEST_CASE("a slow reader gets every large message, and the close behind them") {
    for (const Direction direction : both_directions) {
        check_slow_reader(direction, 12, [](std::size_t number) { return 100 * KiB + number * 99'991; });
    }
}

TEST_CASE("a slow reader gets every small message, and the close behind them") {
    for (const Direction direction : both_directions) {
        check_slow_reader(direction, 30'000, [](std::size_t number) { return number % 401; });
    }
}

TEST_CASE("a slow reader gets small and large messages in their order") {
    for (const Direction direction : both_directions) {
        check_slow_reader(direction, 400, [](std::size_t number) { return number % 10 == 0 ? 150 * KiB : number; });
    }
}
