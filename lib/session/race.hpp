#pragma once

#include "session/handshake.hpp"

namespace uvrdma::detail {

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
    /// It waits until it has a handshake, or has failed.
    struct Runner {
        Route route;
        std::shared_ptr<Handshake> handshake{};
        int repeats = 0;
        bool has_failed = false;
    };

    std::span<Runner> current_heat();
    Runner* keep_only_leader();
    void check_time();
    void start_due_routes();
    void start_route(Runner& runner);
    void note_failure(Runner& runner, const Error& error);
    Error explain_timeout() const;
    Error describe_failures() const;

    SessionCore& session_;
    Loop& loop_;
    Settings settings_;
    Callback<void()> wake_;
    Timer timer_;
    std::vector<Runner> runners_;
    std::optional<Transport> heat_;            ///< The transport whose turn it is.
    std::chrono::milliseconds heat_end_{};     ///< When its turn is over, unless a handshake has reached the peer.
    std::chrono::milliseconds next_start_{};   ///< When another address joins, although none has failed.
    std::chrono::milliseconds paused_until_{}; ///< No route starts before this.
    std::string fallback_reason_;
    std::vector<std::pair<Route, Error>> failures_; ///< In the order in which they happened.
    Description last_description_;
};

} // namespace uvrdma::detail
