#pragma once

#include "transport/move.hpp"
#include "transport/shm/shm_link.hpp"

namespace uvrdma::detail::shm {

constexpr std::size_t token_size = 16;

struct Invitation {
    using Token = std::array<std::byte, token_size>;

    Token socket_id;
    Token clients_token;
    Token servers_token;
};

/// Compares in constant time, so that a guesser learns nothing of the token.
bool begins_with_token(std::string_view packet, const Invitation::Token& token);

/// What the two sides of a move to shared memory have in common.
class ShmMove : public Move {
protected:
    explicit ShmMove(const Parts& parts) : Move(parts), resources_(parts.budget) {}

    /// Returns whether this move may run now. Throws an Error once it has waited or run for too long.
    bool try_take_turn();
    /// Throws an Error if the budget has no room for this side's ring.
    void borrow_for_ring();
    std::unique_ptr<Watcher> watch(const LocalSocket& socket);
    LinkResources& resources() { return resources_; }

private:
    std::optional<Result> take_steps() final;
    /// Takes the steps that can be taken now. Returns whether both sides have moved.
    virtual bool try_to_move() = 0;

    LinkResources resources_;
};

std::unique_ptr<Move> start_as_client(const Move::Parts& parts);
std::unique_ptr<Move> start_as_server(const Move::Parts& parts);

} // namespace uvrdma::detail::shm
