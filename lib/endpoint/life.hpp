#pragma once

#include "endpoint/channel.hpp"
#include "endpoint/receipts.hpp"
#include "endpoint/user_calls.hpp"

namespace uvrdma::detail {

/// The state of a connection, and the steps of its graceful close. doc/architecture.md draws them.
class Life {
public:
    struct Parts {
        const Options& options;
        UserCalls& calls;
        Channel& channel;
        Transfers& transfers;
        Receipts& receipts;
        const Traffic& traffic;
        Callback<void(const Error&)> on_timeout; ///< The close has taken too long.
    };

    explicit Life(Parts parts) : parts_(std::move(parts)) {}

    bool is_open() const { return state_ == State::open; }
    bool may_post() const { return state_ < State::disconnecting; }
    bool has_ended() const { return state_ >= State::ended; }
    bool is_closed() const { return state_ == State::closed; }

    // These throw only `std::bad_alloc`.
    void start_closing();
    /// Starts closing once the user stops taking messages, and in time for the peer, whose close waits meanwhile.
    void start_closing_behind_reader();
    /// Takes the steps of the close that can be taken now, of which the last disconnects `link`.
    void advance_closing(Link& link);

    /// Whether nothing was lost, now that the link has ended with `link_error` or without one.
    bool is_clean_end(const Error& link_error) const;
    /// What the operations fail with, after a link has ended without an error.
    Error explain_orderly_end() const;
    void end();
    void close() { state_ = State::closed; }

private:
    /// A connection only moves down this list.
    enum class State : std::uint8_t {
        open,          ///< The user may start operations.
        draining,      ///< One side has closed, and what was queued is going out.
        awaiting_peer, ///< This side has sent its close, and waits for the peer's.
        confirming,    ///< This side makes sure that the peer has received everything.
        disconnecting, ///< The link has been asked to end.
        ended,         ///< The link is gone. Unread messages and the last callbacks have yet to be delivered.
        closed,        ///< The session has let go of the connection.
    };

    void keep_open_while_reader_advances(std::chrono::milliseconds time_left);
    bool are_writes_in_doubt() const;

    State state_ = State::open;
    Parts parts_;
    std::unique_ptr<Timer> timer_;
};

} // namespace uvrdma::detail
