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
    using OnReply = Callback<void(const Error&, Buffer)>;

    explicit Caller(Line& line) : line_(line) {}

    /// Returns the number by which `cancel` knows the call. If it throws, it has started nothing.
    std::uint64_t call(std::uint32_t method, Payload& request, OnReply& done, CallOptions& options);
    void cancel(std::uint64_t serial) noexcept;
    /// Throws an Error if the peer broke the rules.
    void note_answer(const Trailer& trailer);
    /// Calls the user with an answer that has been noted.
    void deliver_answer(const Trailer& trailer, Buffer& body);
    /// Whether any call still waits to give its result.
    bool has_awaited_calls() const { return awaited_slots_ != 0 || !waiting_.empty(); }

    /// Fails every call. The open ones keep their slots.
    void fail_all(const Error& why) noexcept;
    /// The same, and frees the slots, since no answer can come any more. Later calls fail at once.
    void end(const Error& why) noexcept;

private:
    struct ReplyNotice final : Notice {
        explicit ReplyNotice(OnReply&& its_done) : done(std::move(its_done)) {}
        void call() override {
            refusal.reset();
            done(error, {});
        }

        OnReply done;
        std::shared_ptr<const bool> refusal; ///< See `Caller::refusal_`.
    };
    using ReplyNoticePtr = std::unique_ptr<ReplyNotice>;

    struct OwnCall {
        std::uint64_t serial = 0;
        std::uint64_t deadline_ns = no_deadline;
        std::chrono::milliseconds timeout{};
        std::uint32_t method = 0;
        ReplyNoticePtr done; ///< Null once the call has been given up.
        NoticePtr settled;
    };

    struct Slot {
        OwnCall call;
        std::uint64_t request = 0; ///< The number of that message, or 0 unless an answer is still to come.
    };

    struct WaitingCall {
        OwnCall call;
        Payload request;
        std::size_t cost;
    };
    using WaitingCalls = std::map<std::uint64_t, WaitingCall>;

    Error check(std::size_t size) const;
    void start(OwnCall& call, Payload& request, std::uint64_t now_ns);
    void refuse_for_room(OwnCall& call);
    /// Returns false if the limit of open calls allows no further slot.
    bool find_or_add_free_slot();
    void send(OwnCall& call, Payload& request, std::uint64_t now_ns);
    void add_waiting(OwnCall& call, Payload& request);
    WaitingCall take_waiting(WaitingCalls::iterator place);
    void send_waiting() noexcept;
    void wake_by(std::uint64_t deadline_ns) noexcept;
    void end_overdue_calls() noexcept;
    void end_unsent(OwnCall& call, const Error& why) noexcept;
    ReplyNoticePtr take_callback(Slot& slot) noexcept;
    void give_up(Slot& slot, std::errc cause) noexcept;
    Error explain_answer(const Trailer& trailer, const Buffer& body) const;
    Error explain_giving_up(const OwnCall& call, std::errc cause) const noexcept;
    Error about(const OwnCall& call, const Error& error) const noexcept;

    Line& line_;
    std::uint64_t last_serial_ = 0;
    std::vector<Slot> slots_;
    std::vector<std::uint16_t> free_ids_;                                 ///< It always has the capacity for all.
    std::size_t awaited_slots_ = 0;                                       ///< Those whose call has not been given up.
    WaitingCalls waiting_;                                                ///< By serial.
    std::set<std::pair<std::uint64_t, std::uint64_t>> waiting_deadlines_; ///< Each with its serial.
    std::size_t waiting_bytes_ = 0;
    /// It lasts until the callback of a call that found no room, which no later call may overtake.
    std::weak_ptr<const bool> refusal_;
    std::unique_ptr<Timer> timer_;
    std::uint64_t timer_deadline_ns_ = no_deadline;
    bool has_ended_ = false;
};

} // namespace uvrdma::detail
