#pragma once

#include "base/errors.hpp"
#include "transport/shm/shm_link.hpp"

namespace uvrdma::detail::shm {

constexpr std::size_t token_size = 16;
/// The longest reason that a side gives its peer.
constexpr std::size_t max_reason_size = 200;

/// The messages of a move, on the connection's first link. The two sides take turns.
enum class MessageType : std::uint8_t {
    request = 1,    ///< From the client: the two addresses, as it sees them.
    invitation = 2, ///< From the server: an Invitation, and the port by which it knows the client.
    commit = 3,     ///< From the client, which has mapped the file.
    stay = 4,       ///< From either side, with the reason. Frames follow.
};

struct Invitation {
    using Token = std::array<std::byte, token_size>;

    Token socket_id;
    Token clients_token;
    Token servers_token;
};

/// Compares in constant time, so that a guesser learns nothing of the token.
bool begins_with_token(std::string_view packet, const Invitation::Token& token);

/// What the two sides of a move have in common.
class MoveTalk : public Move {
public:
    bool takes_messages() const final { return !obstacle_; }
    void on_message(Bytes message) final;
    void give_way() final { turn_.end(); }
    std::optional<Result> advance() final;

protected:
    explicit MoveTalk(Parts parts)
        : parts_(std::move(parts)), turn_(parts_.turns, [this] { parts_.wake(); }), resources_(parts_.budget) {}

    /// Sends a message, which the peer must answer with `answer` or with `stay`.
    void ask(MessageType type, std::string_view body, MessageType answer);
    void say(MessageType type, std::string_view body = {});
    void expect(MessageType type) { expected_ = type; }
    /// The body of the expected message, once it has come.
    std::optional<std::string> take_heard() { return std::exchange(heard_, {}); }
    /// Runs `step`, and stays if it fails. It must be this side's turn.
    template <class Step> bool try_or_stay(Step&& step) {
        const Error error = failure_of(step);
        if (error) stay(error.message());
        return !error;
    }

    /// Returns whether this move may open descriptors now. Throws an Error once it has waited or run for too long.
    bool try_take_turn();
    /// Throws an Error if the budget has no room for this side's ring.
    void borrow_for_ring();
    std::unique_ptr<Watcher> watch(const LocalSocket& socket);
    const LinkFacts& first_link() const { return parts_.first_link.facts(); }
    std::uint16_t& clients_port() { return parts_.clients_port; }
    LinkResources& resources() { return resources_; }

private:
    /// Takes the steps that can be taken now. Returns whether both sides have moved.
    virtual bool take_steps() = 0;
    void stay(const std::string& obstacle);

    Parts parts_;
    MoveTurns::Turn turn_;
    LinkResources resources_;
    std::optional<MessageType> expected_; ///< Set while it is the peer's turn.
    std::optional<std::string> heard_;
    std::optional<std::string> obstacle_; ///< Set once either side has said that it stays.
};

std::unique_ptr<Move> start_as_client(Move::Parts parts);
std::unique_ptr<Move> start_as_server(Move::Parts parts);

} // namespace uvrdma::detail::shm
