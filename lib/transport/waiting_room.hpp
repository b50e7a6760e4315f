#pragma once

#include "loop/handles.hpp"

#include <list>

namespace uvrdma::detail {

/// When handshakes are at their limit, one that has taken no step for this long gives way to a newcomer.
constexpr std::chrono::milliseconds stalled_handshake_age{1000};

/// Holds handshakes that wait for their peers, in the order of their last steps, and sends away those that take too
/// long. Its clock stands still while the loop is held up, so no peer pays for this side's slowness.
class WaitingRoom {
public:
    enum class Cause : std::uint8_t { timeout, others_wait };

    /// It is in at most one room, and leaves that when it is destroyed.
    class Guest {
    public:
        Guest(const Guest&) = delete;
        Guest& operator=(const Guest&) = delete;

        /// It has left the room by then, and may destroy itself.
        virtual void on_sent_away(Cause cause) noexcept = 0;
        /// Whether the next step is this side's, which has yet to get to it.
        virtual bool has_news() const { return false; }
        /// Whether it has memory that another handshake could use.
        virtual bool holds_memory() const { return false; }

        bool is_in(const WaitingRoom& room) const { return room_ == &room; }
        void note_step();
        void leave();

    protected:
        Guest() = default;
        ~Guest() { leave(); }

    private:
        friend class WaitingRoom;
        WaitingRoom* room_ = nullptr;
        std::list<Guest*>::iterator place_;
        std::chrono::milliseconds last_step_{};
    };

    /// `on_change` runs when a guest has left, and as time passes. It must neither throw nor change the room.
    WaitingRoom(Loop& loop, std::chrono::milliseconds timeout, Callback<void()> on_change = {});

    std::size_t size() const { return guests_.size(); }
    /// Takes `guest` out of any other room. Throws only `std::bad_alloc`, and has then changed nothing.
    void enter(Guest& guest);

    // These give the guest whose last step is the oldest, or null.
    Guest* first() const { return guests_.empty() ? nullptr : guests_.front(); }
    Guest* first_holder_of_memory() const;
    /// Returns whether `guest` has stalled, and so was sent away.
    bool send_away_if_stalled(Guest& guest);

private:
    std::chrono::milliseconds now() const;
    bool has_waited(const Guest& guest, std::chrono::milliseconds time) const;
    void start_tick();
    void on_tick();

    Loop& loop_;
    std::chrono::milliseconds timeout_;
    std::chrono::milliseconds tick_;
    Callback<void()> on_change_;
    std::list<Guest*> guests_;
    std::unique_ptr<Timer> timer_; ///< Only while there are guests.
    std::chrono::milliseconds time_at_tick_{};
    std::chrono::milliseconds loops_time_at_tick_{};
};

} // namespace uvrdma::detail
