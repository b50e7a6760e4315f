#pragma once

#include "endpoint/first_contact.hpp"
#include "endpoint/framed/framed_channel.hpp"
#include "endpoint/grace.hpp"
#include "endpoint/layer_hooks.hpp"
#include "endpoint/leftovers.hpp"
#include "endpoint/life.hpp"
#include "endpoint/session_parts.hpp"
#include "transport/early_link.hpp"

namespace uvrdma::detail {

/// What lies behind an Endpoint: it joins a link, a channel and the user's callbacks. The link's events only change
/// state, and `run` then calls the user and feeds the link.
/// Operations are checked and built in start_operation.cpp.
class Connection final : public Task,
                         public Member,
                         private LinkEvents,
                         public UserCalls::Owner,
                         public std::enable_shared_from_this<Connection> {
public:
    /// Takes the link of a handshake that is over, with all that it has told. The user must be given it at once.
    static std::shared_ptr<Connection> open(const SessionParts& session, Terms terms, EarlyLink& link);
    /// For a `connect` that has failed.
    static std::shared_ptr<Connection> closed(const SessionParts& session, Terms terms, const Error& why);
    /// Only for those two.
    Connection(const SessionParts& session, Terms& terms);

    /// Comes before each operation. In a forked child it throws an Error, or else keeps the operation from going out
    /// until the child has taken the session over.
    void check_process() {
        if (loop_->is_inherited()) [[unlikely]] {
            hold_back_in_child();
        }
    }
    /// Queues an operation that has passed its checks.
    void start(OperationPtr operation);
    /// Sends a small message with no operation, and so with no need for room. False if it has to be started as one.
    bool try_send_small(Bytes message) noexcept;
    /// Queues the callback of such a message.
    void call_back_when_sent(OperationPtr operation, std::size_t size, bool is_borrowed);

    void set_referenced(bool is_referenced);
    void close() noexcept override;
    void close_after_loss() noexcept override;
    void abort(const Error& why) noexcept override;
    /// The part of `abort` that leaves the messages which have arrived.
    void abort_operations(const Error& why) noexcept;
    bool has_unconfirmed_work() const { return calls_.outcome().has_lost_work() || !receipts_.cover_all(); }
    bool has_unread_messages() const { return !inbox_.is_empty(); }

    UserCalls& user_calls() { return calls_; }
    const UserCalls& user_calls() const { return calls_; }
    Receiver& receiver() { return receiver_; }
    LayerHooks& layer() { return layer_; }

    bool is_open() const override { return life_.is_open(); }
    Protocol protocol() const { return options_->protocol; }
    Counters counters() const;
    /// On the framed protocol, messages are numbered from 1 in the order in which they start.
    std::uint64_t last_message_started() const { return framed_->outbox().message_count(); }
    std::uint64_t last_message_sent() const { return traffic_.counters().messages_sent; }
    const Description& description() const { return description_; }
    const KnownMemory& memory() const { return *memory_; }
    Loop& loop() const { return *loop_; }
    /// Throws an Error once the link is gone.
    Link& link() const;
    Error about(const Error& error) const noexcept override;

    /// Has `run` go through all of its steps.
    void wake() override {
        is_quiet_ = false;
        if (!is_referenced_) [[unlikely]] {
            update_holding();
        }
        schedule_run();
    }
    void run() noexcept override;
    void read_input() noexcept override {
        if (link_ && !link_end_) run_or_abort([this] { link_->read_now(); });
    }
    /// A closed connection is no member of its session, but may have been given callbacks since.
    void on_dropped() noexcept override { drop_callbacks(); }
    bool is_in_background() const override { return is_open() && !holds_loop(); }
    void abandon() noexcept override;
    void drop_callbacks() noexcept override;
    void check_alive() override;

private:
    /// Runs a step that may leave the link unusable if memory runs out.
    template <class Step> void run_or_abort(Step&& step) noexcept {
        try {
            step();
        } catch (const std::bad_alloc&) {
            abort_for_lack_of_memory();
        }
    }

    /// Runs a step of a link's handler, which may only take notes.
    template <class Step> void run_or_note_end(Step&& step) noexcept {
        try {
            step();
        } catch (const Error& error) {
            on_end(error);
        } catch (const std::bad_alloc&) {
            on_end(no_memory());
        }
    }

    void schedule_run() {
        if (!is_running_) loop_->schedule(*this);
    }

    void take_over(EarlyLink& early, const Terms& terms);
    // The path of a small message is flattened into three functions, and `noinline` keeps all else out of them.
    [[gnu::noinline]] void hold_back_in_child();
    void post_now_or_gather() noexcept;
    [[gnu::noinline]] void post_waiting();
    bool on_receive(Bytes bytes, std::size_t placed) override;
    [[gnu::noinline]] bool receive_and_wake(Bytes bytes, std::size_t placed);
    void on_immediate(const Immediate& immediate) override;
    bool is_backlogged() const override { return channel_->is_backlogged(); }
    MutableBytes direct_target(Bytes start, std::size_t size) override;
    void on_complete(WorkPtr work) override;
    void on_device_drained() override {
        if (!is_referenced_) wake();
    }
    [[gnu::noinline]] void run_all_steps();
    void deliver_burst();
    bool deliver_next();
    void feed_link();
    void collect_finished();
    bool has_operations() const { return calls_.limits().queued_bytes() != 0 || !transfers_.is_idle(); }

    bool needs_loop() const;
    [[gnu::noinline]] void update_holding() noexcept;
    /// The plain protocol has no fence, so only this side's device can tell.
    bool has_work_on_its_way() const { return framed_ ? !receipts_.cover_all() : link_->has_work_on_device(); }
    void watch_work_on_its_way();
    void answer_peers_close();
    [[gnu::noinline]] void on_end(const Error& error) override;
    void act_on_link_end();
    void end_at_once(const Error& why) noexcept;
    [[gnu::noinline]] void abort_for_lack_of_memory() noexcept { abort(about(no_memory())); }
    void end(const Error& for_operations);
    OperationQueue drop_link();
    void discard_arrivals();
    void run_last_callbacks();
    void leave_session();

    Members* members_;       ///< Null once it is closed.
    SessionCounters& tally_; ///< It may be gone by then too.
    std::shared_ptr<Loop> loop_;
    std::shared_ptr<KnownMemory> memory_;
    std::shared_ptr<const Options> options_;
    Description description_;
    std::shared_ptr<const Address> peers_name_; ///< A server keeps it taken until the connection has closed.
    Traffic traffic_{tally_};

    UserCalls calls_;
    Transfers transfers_{*memory_, traffic_};
    Inbox inbox_{transfers_};
    std::unique_ptr<Channel> channel_;
    FramedChannel* framed_; ///< That channel, unless it is the plain one.
    LinkPtr link_;
    Receiver receiver_{inbox_, traffic_, calls_};
    LayerHooks layer_{calls_};

    FirstContact first_contact_;
    Receipts receipts_{transfers_, traffic_};
    Life life_;
    Leftovers leftovers_;
    Grace grace_;
    std::optional<Error> link_end_; ///< The link has ended, and the next run will act on that.
    bool is_referenced_ = true;
    /// It is open and framed, and since its last full run only whole small messages have come and gone.
    bool is_quiet_ = false;
    // These three describe the current run only.
    bool is_running_ = false;
    bool is_gathering_ = false;     ///< Something has been posted, so what follows waits for the end of the run.
    bool has_new_progress_ = false; ///< Something has finished since this run fed the link.
};

inline bool Connection::try_send_small(Bytes message) noexcept {
    if (!is_quiet_ && (!framed_ || !is_open() || calls_.limits().is_refusing())) return false;
    Sent sent = Sent::no;
    run_or_abort([&] { sent = framed_->outbox().try_send(message, is_quiet_ && !is_gathering_); });
    if (sent == Sent::alone) {
        is_gathering_ = true;
        schedule_run();
        return true;
    }
    if (sent == Sent::no) return false;
    post_now_or_gather();
    return is_open();
}

inline void Connection::post_now_or_gather() noexcept {
    if (!std::exchange(is_gathering_, true)) run_or_abort([this] { post_waiting(); });
    wake();
}

} // namespace uvrdma::detail
