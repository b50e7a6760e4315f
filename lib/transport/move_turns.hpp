#pragma once

#include "transport/waiting_room.hpp"

namespace uvrdma::detail {

/// Lets only a few moves run at once, because each holds descriptors that a connect may need. A move is only for speed,
/// so none waits for long, and none keeps its turn for long.
class MoveTurns {
public:
    /// One move's place.
    class Turn final : private WaitingRoom::Guest {
    public:
        /// `wake` runs when `try_take` is worth another call, and when the turn is over.
        Turn(MoveTurns& turns, Callback<void()> wake) : turns_(turns), wake_(std::move(wake)) {}
        ~Turn() { leave(); }

        /// Returns whether the move may run. Otherwise it waits.
        bool try_take() {
            if (is_in(turns_.running_)) return true;
            const Guest* next = turns_.waiting_.first();
            const bool may_run = turns_.has_free_turn() && (!next || next == this);
            WaitingRoom& room = may_run ? turns_.running_ : turns_.waiting_;
            if (!is_in(room)) room.enter(*this);
            return may_run;
        }
        /// Whether it has waited or run for too long, so that the connection should stay where it is.
        bool is_over() const { return is_over_; }
        void end() { is_over_ = true; }

    private:
        friend class MoveTurns;

        void on_sent_away(WaitingRoom::Cause /*cause*/) noexcept override {
            is_over_ = true;
            wake_();
        }

        MoveTurns& turns_;
        Callback<void()> wake_;
        bool is_over_ = false;
    };

    // To its peer, a move that waits looks like a handshake that stalls. So it stops waiting well before that counts.
    explicit MoveTurns(Loop& loop)
        : running_(loop, stalled_handshake_age, [this] { wake_next(); }),
          waiting_(loop, stalled_handshake_age / 2, [this] { wake_next(); }) {}

    bool is_any_taken() const { return running_.size() != 0; }

private:
    static constexpr std::size_t max_running = 32;

    bool has_free_turn() const { return running_.size() < max_running; }
    void wake_next() {
        if (waiting_.first() && has_free_turn()) static_cast<Turn*>(waiting_.first())->wake_();
    }

    WaitingRoom running_;
    WaitingRoom waiting_;
};

} // namespace uvrdma::detail
