#pragma once

#include "transport/waiting_room.hpp"

namespace uvrdma::detail {

/// Lets only a few moves run at once, because each holds descriptors or queues that a connect may need. A move is only
/// for speed, so none waits behind moves that stall, and none keeps its turn for long.
class MoveTurns {
public:
    /// One move's place.
    class Turn final : private WaitingRoom::Guest {
    public:
        /// `wake` runs when `try_take` is worth another call, and when the turn is over.
        Turn(MoveTurns& turns, Callback<void()> wake) : turns_(turns), wake_(std::move(wake)) {}
        ~Turn() { leave(); }

        /// Lets it wait for up to `time`, for as long as the moves that run make progress.
        void be_patient(std::chrono::milliseconds time) { patience_ = time; }
        /// Returns whether the move may run. Otherwise it waits.
        bool try_take() {
            if (is_in(turns_.running_)) return true;
            const Guest* next = turns_.waiting_.first();
            const bool may_run = turns_.has_free_turn() && (!next || next == this);
            WaitingRoom& room = may_run ? turns_.running_ : turns_.waiting_;
            if (is_in(room)) return false;
            room.enter(*this);
            progress_seen_ = turns_.progress_;
            if (may_run) patience_ = {};
            return may_run;
        }
        void note_progress() { ++turns_.progress_; }
        bool is_waiting() const { return is_in(turns_.waiting_); }
        /// Whether it has waited or run for too long.
        bool is_over() const { return is_over_; }
        void end() { is_over_ = true; }

    private:
        friend class MoveTurns;

        void on_sent_away(WaitingRoom::Cause /*cause*/) noexcept override {
            patience_ -= waiting_time;
            if (patience_ < waiting_time || progress_seen_ == turns_.progress_) is_over_ = true;
            wake_();
        }

        MoveTurns& turns_;
        Callback<void()> wake_;
        std::chrono::milliseconds patience_{};
        std::uint64_t progress_seen_ = 0;
        bool is_over_ = false;
    };

    MoveTurns(Loop& loop, std::size_t max_running)
        : max_running_(max_running), running_(loop, stalled_handshake_age, [this] { wake_next(); }),
          waiting_(loop, waiting_time, [this] { wake_next(); }) {}

    bool is_any_taken() const { return running_.size() != 0; }

private:
    // To its peer, a move that waits looks like a handshake that stalls. So it stops waiting well before that counts.
    static constexpr std::chrono::milliseconds waiting_time = stalled_handshake_age / 2;

    bool has_free_turn() const { return running_.size() < max_running_; }
    void wake_next() {
        if (waiting_.first() && has_free_turn()) static_cast<Turn*>(waiting_.first())->wake_();
    }

    std::size_t max_running_;
    std::uint64_t progress_ = 0;
    WaitingRoom running_;
    WaitingRoom waiting_;
};

} // namespace uvrdma::detail
