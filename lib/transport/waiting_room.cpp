#include "transport/waiting_room.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

constexpr std::chrono::milliseconds shortest_tick{1};
constexpr std::chrono::milliseconds longest_tick = stalled_handshake_age / 10;
// The loop polls between two ticks, so a guest is heard several times before it times out.
constexpr int fewest_ticks_per_timeout = 5;

} // namespace

WaitingRoom::WaitingRoom(Loop& loop, std::chrono::milliseconds timeout, Callback<void()> on_change)
    : loop_(loop), timeout_(timeout),
      tick_(std::clamp(timeout / fewest_ticks_per_timeout, shortest_tick, longest_tick)),
      on_change_(std::move(on_change)) {}

void WaitingRoom::enter(Guest& guest) {
    std::list<Guest*> place{&guest};
    if (!timer_) {
        timer_ = std::make_unique<Timer>(loop_, [this] { on_tick(); });
        start_tick();
    }
    guest.leave();
    guest.room_ = this;
    guest.place_ = place.begin();
    guest.last_step_ = now();
    guests_.splice(guests_.end(), place);
}

void WaitingRoom::Guest::note_step() {
    if (!room_) return;
    last_step_ = room_->now();
    room_->guests_.splice(room_->guests_.end(), room_->guests_, place_);
}

void WaitingRoom::Guest::leave() {
    WaitingRoom* const room = std::exchange(room_, nullptr);
    if (!room) return;
    room->guests_.erase(place_);
    if (room->guests_.empty()) room->timer_.reset();
    if (room->on_change_) room->on_change_();
}

WaitingRoom::Guest* WaitingRoom::first_holder_of_memory() const {
    const auto found = std::ranges::find_if(guests_, &Guest::holds_memory);
    return found == guests_.end() ? nullptr : *found;
}

bool WaitingRoom::send_away_if_stalled(Guest& guest) {
    if (!has_waited(guest, stalled_handshake_age)) return false;
    guest.leave();
    guest.on_sent_away(Cause::others_wait);
    return true;
}

/// However late a tick is, it counts as one.
std::chrono::milliseconds WaitingRoom::now() const {
    return time_at_tick_ + std::min(loop_.now() - loops_time_at_tick_, tick_);
}

bool WaitingRoom::has_waited(const Guest& guest, std::chrono::milliseconds time) const {
    return now() - guest.last_step_ >= time && !guest.has_news();
}

void WaitingRoom::start_tick() {
    time_at_tick_ = now();
    loops_time_at_tick_ = loop_.now();
    timer_->start(tick_);
}

void WaitingRoom::on_tick() {
    start_tick();
    while (Guest* guest = first()) {
        if (!has_waited(*guest, timeout_)) break;
        guest->leave();
        guest->on_sent_away(Cause::timeout);
    }
    if (on_change_) on_change_();
}

} // namespace uvrdma::detail
