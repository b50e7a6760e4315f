#pragma once

#include "loop/loop.hpp"
#include "transport/early_link.hpp"
#include "transport/fabric.hpp"
#include "transport/move_turns.hpp"

namespace uvrdma::detail {

/// The longest reason that a side gives its peer.
constexpr std::size_t max_reason_size = 200;

/// The first byte of each message of a move.
enum class MoveMessage : std::uint8_t {
    request = 1,            ///< From the client, for shared memory.
    invitation = 2,         ///< The server's answer to that.
    commit = 3,             ///< From the client, which has mapped the memory.
    stay = 4,               ///< From either side, with the reason.
    adapter_request = 5,    ///< From the client, for an adapter.
    adapter_invitation = 6, ///< The server's answer to that.
};

/// The last part of a handshake. The two sides take turns to talk on their first link, and may agree on a faster one,
/// in shared memory or on an adapter. Its calls throw an Error if the peer broke the rules.
class Move {
public:
    struct Parts {
        Loop& loop;
        EarlyLink& first_link; ///< Its `wake` has `advance` called.
        Budget& budget;
        MoveTurns& turns;
        bool is_client;
        std::uint16_t clients_port; ///< By which the server knows the client. A client learns it during the move.
    };

    struct Result {
        LinkPtr link{};           ///< Null if the connection stays on its first link.
        EarlyLink::Notes notes{}; ///< What that link has told. If it has its own hellos, the acceptance is the peer's.
        QueuePlan frame_queues{}; ///< Those of a link that has its own hellos.
        std::string obstacle{};   ///< Why it stays.
    };

    virtual ~Move() = default;

    /// Whether the next message on the first link is for this.
    bool takes_messages() const { return !obstacle_; }
    void on_message(Bytes message);
    /// Does what can be done without waiting. After a result, the move can only be destroyed.
    std::optional<Result> advance();
    std::uint16_t clients_port() const { return parts_.clients_port; }

    /// Whether the peer is expected to end the first link.
    virtual bool has_left_first_link() const { return false; }
    /// Has it stay at the next chance, because time is up.
    virtual void give_way() { turn_.end(); }
    bool waits_for_turn() const { return turn_.is_waiting(); }

protected:
    explicit Move(const Parts& parts) : parts_(parts), turn_(parts.turns, [this] { wake(); }) {}

    const Parts& parts() const { return parts_; }
    const LinkFacts& first_link() const { return parts_.first_link->facts(); }
    void wake() const { parts_.first_link.wake(); }
    void set_clients_port(std::uint16_t port) { parts_.clients_port = port; }
    /// Throws an Error unless a client's text of the two ends is what this server sees.
    void check_clients_ends(std::string_view ends) const;

    /// Sends a message, which the peer must answer with `answer` or with `stay`.
    void ask(MoveMessage type, std::string_view body, MoveMessage answer);
    void say(MoveMessage type, std::string_view body = {});
    void expect(MoveMessage type) { expected_ = type; }
    /// The body of the expected message, once it has come.
    std::optional<std::string> take_heard() { return std::exchange(heard_, {}); }
    /// Runs `step`, and stays if it fails. It must be this side's turn to talk.
    template <class Step> bool try_or_stay(Step&& step) {
        const Error error = failure_of(step);
        if (error) stay(error.message());
        return !error;
    }
    void stay(const std::string& obstacle);

    MoveTurns::Turn& turn() { return turn_; }

private:
    /// Takes the steps that can be taken now. Gives the new link once this side has moved.
    virtual std::optional<Result> take_steps() = 0;

    Parts parts_;
    MoveTurns::Turn turn_;
    std::optional<MoveMessage> expected_; ///< Set while it is the peer's turn to talk.
    std::optional<std::string> heard_;
    std::optional<std::string> obstacle_; ///< Set once either side has said that it stays.
};

using StartMove = std::unique_ptr<Move> (*)(const Move::Parts&);

} // namespace uvrdma::detail
