#pragma once

#include "simulation/model/order_model.hpp"

#include <uvrdma/calls.hpp>

#include <deque>
#include <optional>

namespace test {

constexpr std::uint64_t never = UINT64_MAX;

/// All that is known of one call. Its method is its index, and its request and reply follow from that.
struct CallRecord {
    struct Answer {
        std::optional<std::errc> failure;
        bool lacked_memory = false;            ///< So it may have become any failure.
        std::optional<std::size_t> position{}; ///< In the callee's order.
    };

    std::uint32_t index = 0;
    std::size_t size = 0;
    bool is_load = false; ///< It is answered at once.
    std::uint64_t timeout = never;
    std::uint64_t deadline = never;
    std::uint64_t given_up_at = never; ///< Its deadline, or the time of its cancel.
    uvrdma::Ticket ticket{};

    Place earliest{};                      ///< It cannot have had a slot before this.
    std::optional<std::size_t> position{}; ///< In the caller's order, once it must have a slot.
    // The numbers of these two messages on the connection, if they were queued inside the caller's own call.
    std::optional<std::uint64_t> request_number{};
    std::optional<std::uint64_t> cancel_number{};
    std::optional<std::uint64_t> arrived_by{};
    std::optional<Answer> answer{};

    bool is_refused = false;    ///< It was started behind a refusal, and must fail.
    bool may_lack_room = false; ///< `max_waiting_bytes` may have refused it, or one before it.
    bool is_cancelled = false;
    bool was_served = false;
    bool is_done = false;
    bool is_released = false; ///< It is known to have no slot, and to wait for none.
    bool awaits_settling = false;

    std::uint64_t request_seed() const { return index; }
    std::uint64_t reply_seed() const { return std::uint64_t{2'000'000} + index; }
    std::size_t reply_size() const { return size / 2; }
    bool is_given_up() const { return virtual_loop::now() >= given_up_at; }
    /// Whether it must have a slot, or be waiting for one.
    bool is_alive() const { return !is_done && !is_given_up() && !is_refused && !may_lack_room; }
};

/// The calls that one side has made. The slot of a call that was given up comes free with no callback to tell, so the
/// model knows when a waiting call cannot have a slot yet, and when it must have one.
class CallModel {
public:
    explicit CallModel(const uvrdma::CallLimits& limits) : limits_(limits) {}

    const uvrdma::CallLimits& limits() const { return limits_; }
    std::uint32_t count() const { return static_cast<std::uint32_t>(records_.size()); }
    CallRecord& at(std::uint32_t index) { return records_.at(index); }
    /// Those that may have a slot or wait for one, in order.
    const std::vector<CallRecord*>& open() const { return open_; }

    /// Whether `max_waiting_bytes` could refuse the next call.
    bool may_lack_room() const;
    CallRecord& add(const CallRecord& record);
    void note_served(CallRecord& call);
    /// The callback of `call` is about to say that it found no room to wait.
    void note_lack_of_room(const CallRecord& call);
    /// An answer is about to free its slot, and so no call that has to wait can have gone out before `now`.
    void note_still_waiting(Place now);
    /// The calls that must have a slot by now, and have no position yet.
    std::vector<CallRecord*> find_newly_sent(const OrderModel& answers);

private:
    uvrdma::CallLimits limits_;
    std::deque<CallRecord> records_;
    std::vector<CallRecord*> open_;
    std::uint32_t next_to_serve_ = 0;
};

} // namespace test
