#pragma once

#include "encryption/tap.hpp"
#include "support/secret_rig.hpp"

#include <array>

namespace test {

enum class Direction { to_server, to_client };
constexpr std::array both_directions{Direction::to_server, Direction::to_client};

inline std::string name_of(Direction direction) {
    return direction == Direction::to_server ? "to the server" : "to the client";
}

/// A tapped connection, as one direction sees it.
struct Path {
    Side& sender;
    Side& receiver;
    Session& senders_session;
    Session& receivers_session;
    Lane& lane;
};

/// A rig on the software transport, whose client reaches its listener through a tap.
struct TapRig : SecretRig {
    explicit TapRig(bool has_secret = true, Transport transport = Transport::software)
        : listener(start_listener(has_secret, transport)), tap(loop, listener.port(), has_secret) {}

    Path connect_through_tap(Direction direction) {
        const auto [server, client] = connect(tap.address());
        if (direction == Direction::to_server) return {client, server, *client_session, *server_session, tap.to_server};
        return {server, client, *server_session, *client_session, tap.to_client};
    }

    void flush(const Endpoint& endpoint) {
        const Outcome flushed;
        endpoint.flush(flushed.completion());
        CHECK_SUCCESS(await(flushed));
    }

    /// For a fault that can leave both sides waiting for bytes. The tap hangs up whenever nothing moves.
    void run_and_end_stalls_until(const std::function<bool()>& done) {
        const auto deadline = std::chrono::steady_clock::now() + 60s;
        std::size_t taken = tap.bytes_taken();
        while (!run_within(done, 10ms)) {
            REQUIRE((std::chrono::steady_clock::now() < deadline));
            if (tap.bytes_taken() == taken) tap.hang_up();
            taken = tap.bytes_taken();
        }
    }

    Listener listener;
    Tap tap;

private:
    Listener start_listener(bool has_secret, Transport transport) {
        if (!has_secret) give_secrets(std::nullopt, std::nullopt);
        host = "127.0.0.1";
        server_options = {.transport = transport};
        client_options = {.transport = transport};
        return listen();
    }
};

} // namespace test
