#pragma once

#include "session/handshake.hpp"

namespace uvrdma::detail {

/// For a `connect` whose time was found to be up `lateness` after its deadline.
Error explain_timeout(std::chrono::milliseconds timeout, std::chrono::milliseconds lateness);

/// Tries the routes of one `connect` until a handshake agrees. The transports take turns, because a faster one must
/// not lose to one that only answers sooner. The addresses of each are tried with overlap (RFC 8305).
class Race {
public:
    struct Settings {
        std::shared_ptr<const Options> options;
        std::string_view address; ///< As the user wrote it.
        std::optional<Address> source;
        std::chrono::milliseconds deadline;
        bool makes_user_data; ///< Each handshake waits for its own, in place of that of the options.
    };

    struct News {
        Handshake::Progress progress = Handshake::Progress::under_way;
        std::shared_ptr<Handshake> handshake{};
    };

    /// `wake` has `advance` called from the loop. Calls throw an Error once the whole `connect` has failed.
    Race(SessionCore& session, Settings settings, const std::vector<Address>& peers, Callback<void()> wake);

    /// Starts the first handshake.
    void start() { start_due_routes(); }
    /// Gives the first handshake that needs user data or has agreed, if any.
    News advance();
    /// What is known of the last route that has failed.
    Description take_last_description() { return std::move(last_description_); }

private:
    /// One route, and how far it has come. With neither a handshake nor a failure, it waits to be started.
    struct Candidate {
        Route route;
        std::shared_ptr<Handshake> handshake{};
        int repeats = 0;
        bool has_failed = false;
    };

    std::span<Candidate> routes_in_turn();
    Candidate* keep_only_route_at_peer();
    void check_time();
    void start_due_routes();
    void start_route(Candidate& candidate);
    void note_failure(Candidate& candidate, const Error& error);
    Error describe_failures() const;

    SessionCore& session_;
    Loop& loop_;
    Settings settings_;
    Callback<void()> wake_;
    Timer timer_;
    std::vector<Candidate> candidates_;
    std::optional<Transport> transport_in_turn_; ///< The transport whose turn it is.
    std::chrono::milliseconds turn_end_{};       ///< When its turn is over, unless a handshake has reached the peer.
    std::chrono::milliseconds next_start_{};     ///< When another address joins, although none has failed.
    std::chrono::milliseconds paused_until_{};   ///< No route starts before this.
    std::string fallback_reason_;
    std::vector<std::pair<Route, Error>> failures_; ///< In the order in which they happened.
    Description last_description_;
};

} // namespace uvrdma::detail
