#pragma once

// Flow control has two levels. Receives keep the adapter from being overrun, and come back as soon as a frame
// is read, so control records always get through. The window bounds what waits for the application, and comes
// back on delivery.

#include "protocol/frame.hpp"
#include "protocol/hello.hpp"

#include <algorithm>
#include <utility>

namespace uvrdma::detail::protocol {

/// A reserved frame returns at least half of the receives, so no more than two can be on their way.
constexpr std::size_t reserved_receives = 2;

/// The longest record body that a sender may wait for window for. Half the smallest window is always free once
/// the receiver has caught up, so this much always comes.
constexpr std::size_t max_awaited_size = 8 * kibibyte;

/// What a message, begin, fragment or offer takes of the window.
constexpr std::size_t window_cost(std::size_t body_size) {
    return body_size + 64;
}

static_assert(window_cost(max_awaited_size) <= min_window / 2);

/// The sender's side of one level: what it may still use.
class Allowance {
public:
    explicit Allowance(std::uint64_t initial = 0) : initial_(initial), available_(initial) {}

    std::uint64_t available() const { return available_; }
    /// What a recall may take.
    std::uint64_t spare() const { return available_ - std::min(available_, initial_); }
    std::uint64_t stalls() const { return stalls_; }

    /// Whether `amount` is there. If not, the peer hears of it with the next frame.
    bool covers(std::uint64_t amount) {
        if (amount <= available_) return true;
        if (!starved_) ++stalls_;
        starved_ = true;
        return false;
    }

    void spend(std::uint64_t amount) { available_ -= amount; }
    void grant(std::uint64_t amount) { available_ += amount; }
    /// Whether `covers` has failed since the last call.
    bool take_starved() { return std::exchange(starved_, false); }

private:
    std::uint64_t initial_;
    std::uint64_t available_;
    std::uint64_t stalls_ = 0;
    bool starved_ = false;
};

/// The receiver's side of one level: what it has promised, and what it owes.
class Grants {
public:
    explicit Grants(std::size_t initial = 0) : initial_(initial), announced_(initial), unused_(initial) {}

    std::size_t capacity() const { return announced_ + bonus_; }
    std::size_t growth() const { return capacity() - initial_; }
    /// What the peer has used, and is not yet released.
    std::size_t in_use() const { return announced_ - unused_ - owed_; }
    bool has_unused() const { return unused_ > 0; }

    /// The peer used `amount`. False if it did not have it.
    bool use(std::size_t amount) {
        if (amount > unused_) return false;
        unused_ -= amount;
        return true;
    }

    /// `amount` may be used again.
    void release(std::size_t amount) { owed_ += amount; }
    /// The peer used one that it had, and may use it again.
    void pass_one() {
        --unused_;
        ++owed_;
    }

    /// Growth is earned by releasing half of the capacity, so a receiver that takes nothing gives no more room.
    /// It comes one step at a time: the peer's request for more says nothing about a bonus that it has not heard of.
    bool may_grow() const { return bonus_ == 0 && 2 * (released() - released_before_growth_) >= announced_; }
    void grow(std::size_t amount) {
        bonus_ += amount;
        released_before_growth_ = released();
    }

    /// Whether the peer has more than it began with, or will after the next frame.
    bool has_spare() const { return capacity() - in_use() > initial_; }
    /// The peer gives up `amount` for good. False if that is more than it can spare.
    bool take_back(std::size_t amount) {
        if (amount > unused_ - std::min(unused_, initial_)) return false;
        unused_ -= amount;
        announced_ -= amount;
        return true;
    }
    /// Gives up as much of the growth as is owed now.
    void withhold_growth() {
        const std::size_t amount = std::min(owed_, announced_ - initial_);
        owed_ -= amount;
        announced_ -= amount;
        repaid_ += amount;
    }

    /// All that has ever been released.
    std::uint64_t released() const { return repaid_ + owed_; }

    /// Whether the debt is worth a frame of its own.
    bool is_due() const { return 2 * owed_ >= announced_; }

    /// What the next frame grants.
    std::size_t take() {
        repaid_ += owed_;
        const std::size_t granted = std::exchange(owed_, 0) + bonus_;
        announced_ += std::exchange(bonus_, 0);
        unused_ += granted;
        return granted;
    }

private:
    std::size_t initial_;
    std::size_t announced_;    ///< The capacity that the peer knows of.
    std::size_t unused_;       ///< What the peer may still use.
    std::size_t owed_ = 0;     ///< Released, and not yet granted again.
    std::size_t bonus_ = 0;    ///< Growth that the next frame will announce.
    std::uint64_t repaid_ = 0; ///< All that was owed before.
    std::uint64_t released_before_growth_ = 0;
};

/// Both levels, in both directions.
struct Credits {
    Allowance receives;
    Allowance window;
    Grants own_receives;
    Grants own_window;

    /// The header of the next frame out. `kind` is 0 for an ordinary frame, and else its flag.
    FrameHeader make_header(std::uint16_t kind) {
        FrameHeader header{.flags = kind,
                           .receives = static_cast<std::uint16_t>(own_receives.take()),
                           .window = static_cast<std::uint32_t>(own_window.take())};
        if (kind != 0) return header;
        if (receives.take_starved()) header.flags |= FrameHeader::wants_receives;
        if (window.take_starved()) header.flags |= FrameHeader::wants_window;
        return header;
    }

    /// Applies the header of a frame that came in. False if the peer had no receive for it.
    bool apply(const FrameHeader& header) {
        receives.grant(header.receives);
        window.grant(header.window);
        if ((header.flags & (FrameHeader::reserved | FrameHeader::retires)) != 0) [[unlikely]] {
            return (header.flags & FrameHeader::reserved) != 0 || own_receives.take_back(1);
        }
        if (!own_receives.has_unused()) return false;
        own_receives.pass_one();
        return true;
    }
};

} // namespace uvrdma::detail::protocol
