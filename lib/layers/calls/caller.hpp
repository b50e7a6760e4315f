#pragma once

#include "layers/calls/line.hpp"

#include <map>
#include <set>
#include <vector>

namespace uvrdma::detail {

/// The calls that this side makes. An open one has a slot, whose index is its id, until the peer answers.
/// The others wait for a slot, in order.
class Caller {
public:
    explicit Caller(Line& line) : line_(line) {}

    /// Returns the number by which `cancel` knows the call. If it throws, it has started nothing.
    std::uint64_t call(std::uint32_t method, Payload& request, Notice::Call& done, CallOptions& options);
    void cancel(std::uint64_t serial) noexcept;
    /// Calls the user. Throws an Error if the peer broke the rules.
    void on_answer(const Trailer& trailer, Buffer& body);
    /// Whether any call still waits to give its result.
    bool has_awaited_calls() const { return awaited_slots_ != 0 || !waiting_.empty(); }

    /// Sends the cancels and the requests that have had to wait, as far as there are room and slots.
    void send_held() noexcept;
    /// Fails the calls whose time is up, and returns the next deadline.
    std::uint64_t end_overdue_calls() noexcept;
    /// Fails every call. The open ones keep their slots.
    void fail_all(const Error& why) noexcept;
    /// Frees the slots, since no answer can come any more.
    void settle_all() noexcept;

private:
    struct OwnCall {
        std::uint64_t serial = 0;
        std::uint64_t deadline_ns = no_deadline;
        std::chrono::milliseconds timeout{};
        std::uint32_t method = 0;
        NoticePtr done; ///< Null once the call has been given up.
        NoticePtr settled;
    };

    struct Slot {
        OwnCall call;
        bool is_in_use = false;
        std::optional<std::errc> held_cancel; ///< Its cause, while a cancel waits for room.
    };

    struct WaitingCall {
        OwnCall call;
        Payload request;
        std::size_t cost;
    };
    using WaitingCalls = std::map<std::uint64_t, WaitingCall>;

    Error check(std::size_t size) const;
    /// Returns false if the limit of open calls allows no further slot.
    bool find_or_add_free_slot();
    void send(OwnCall& call, Payload& request, std::uint64_t now_ns);
    void add_waiting(OwnCall& call, Payload& request);
    WaitingCall take_waiting(WaitingCalls::iterator place);
    void end_unsent(OwnCall& call, const Error& why) noexcept;
    NoticePtr take_callback(Slot& slot) noexcept;
    void give_up(Slot& slot, std::errc cause) noexcept;
    void send_cancel(Slot& slot) noexcept;
    Error explain_answer(const Trailer& trailer, const Buffer& body) const;
    Error explain_giving_up(const OwnCall& call, std::errc cause) const noexcept;
    Error about(const OwnCall& call, const Error& error) const noexcept;

    Line& line_;
    std::uint64_t last_serial_ = 0;
    std::vector<Slot> slots_;
    std::vector<std::uint16_t> free_ids_; ///< It always has the capacity for all.
    std::size_t awaited_slots_ = 0;       ///< Those whose call has not been given up.
    bool holds_cancels_ = false;
    WaitingCalls waiting_;                                                ///< By serial.
    std::set<std::pair<std::uint64_t, std::uint64_t>> waiting_deadlines_; ///< Each with its serial.
    std::size_t waiting_bytes_ = 0;
};

} // namespace uvrdma::detail
