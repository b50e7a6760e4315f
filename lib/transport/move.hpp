#pragma once

#include "loop/loop.hpp"
#include "transport/link.hpp"
#include "transport/move_turns.hpp"
#include "transport/ring_budget.hpp"

namespace uvrdma::detail {

/// The last part of a handshake on one host. The two sides talk on their first link, and may agree on a new one in
/// shared memory. Its calls throw an Error if the peer broke the rules.
class Move {
public:
    struct Parts {
        Loop& loop;
        Link& first_link;
        LinkEvents& events; ///< For the new link.
        RingBudget& budget;
        MoveTurns& turns;
        Callback<void()> wake; ///< Has `advance` called.
        bool is_client;
        std::uint16_t clients_port; ///< By which the server knows the client. A client learns it during the move.
    };

    struct Result {
        LinkPtr link{};         ///< Null if the connection stays on its first link.
        std::string obstacle{}; ///< Why it stays.
    };

    virtual ~Move() = default;

    /// Whether the next message on the first link is for this.
    virtual bool takes_messages() const = 0;
    /// Only takes notes, as a link's handler must.
    virtual void on_message(Bytes message) = 0;
    /// Whether the peer is expected to end the first link.
    virtual bool has_left_first_link() const = 0;
    /// Has it stay at the next chance, because time is up.
    virtual void give_way() = 0;
    /// Does what can be done without waiting. After a result, the move can only be destroyed.
    virtual std::optional<Result> advance() = 0;
};

using StartMove = std::unique_ptr<Move> (*)(Move::Parts);

} // namespace uvrdma::detail
