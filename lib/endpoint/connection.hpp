#pragma once

#include "base/errors.hpp"
#include "endpoint/callback_queue.hpp"
#include "endpoint/channel.hpp"
#include "endpoint/first_contact.hpp"
#include "endpoint/framed/short_cut.hpp"
#include "endpoint/grace.hpp"
#include "endpoint/life.hpp"
#include "endpoint/outcome.hpp"
#include "endpoint/queue_limits.hpp"
#include "endpoint/receipts.hpp"
#include "endpoint/receiver.hpp"
#include "endpoint/session_parts.hpp"
#include "endpoint/traffic.hpp"
#include "memory/budget_share.hpp"
#include "transport/move.hpp"

namespace uvrdma::detail {

/// What lies behind an Endpoint: it joins a link, a channel and the user's callbacks. The link's events only change
/// state, and `run` then calls the user and feeds the link.
///
/// connection_life.cpp has every move from one `Life` to the next, and connection.cpp has the flow of data.
/// Operations are checked and built in start_operation.cpp.
class Connection final : public Task,
                         public Member,
                         private LinkEvents,
                         public std::enable_shared_from_this<Connection> {
public:
    Connection(const SessionParts& session, std::shared_ptr<const Options> options);

    // Opening. `opened` runs once, from this connection's task. After a call has thrown, `cancel` must follow.
    /// If there is a `prepared`, it runs from the task too, once keys can be made, and must `request` or `cancel`.
    void connect(Fabric& fabric, const Address& peer, const std::optional<Address>& source, Completion opened,
                 Callback<void()> prepared);
    void request(std::string_view user_data);
    /// `name` is the peer's address for the user. It is kept until the connection has closed.
    void accept(Fabric& fabric, Incoming& incoming, std::shared_ptr<const Address> name, std::string_view user_data,
                Completion opened);
    /// Ends a connection that the user has not been given. `opened` does not run, and the caller reports `why`.
    void cancel(const Error& why);

    /// Comes before each operation. In a forked child it throws an Error, or else keeps the operation from going out
    /// until the child has taken the session over.
    void check_process() {
        if (loop_->is_inherited()) [[unlikely]] {
            hold_back_in_child();
        }
    }
    /// Why no operation can start now, or no error.
    Error check_admission() const;
    /// Queues an operation that has passed its checks.
    void start(OperationPtr operation);
    /// Queues the callback of an operation that never starts.
    void call_back_unstarted(OperationPtr operation);

    // A small message needs no operation, unless it has a callback.
    /// True if the message has gone to the link.
    bool try_send_alone(Bytes message) noexcept;
    /// True if the message is in a frame, which `post_now_or_gather` must then send on its way.
    bool try_pack(Bytes message) noexcept;
    /// Packs and posts or gathers a message with no callback, and lets those that follow take `try_pack_next`.
    bool try_begin_burst(Bytes message) noexcept;
    bool try_pack_next(Bytes message) noexcept {
        return burst_ && message.size() <= description_.max_message_size && burst_->try_pack_next(message);
    }
    /// Queues the callback of a message that has just been sent alone or packed.
    void call_back_when_sent(OperationPtr operation, std::size_t size);
    /// An idle endpoint posts at once. What follows is gathered until this connection next runs.
    void post_now_or_gather() noexcept;

    // Receiving.
    void recv(Receiver::OnMessage& on_message);
    void recv_into(std::shared_ptr<Receiver::Lender> lender);
    void hear_immediates(std::shared_ptr<Receiver::OnImmediate> heard);
    void set_paused(bool paused);
    void receive_only_for(std::weak_ptr<const void> reader) { receiver_.depend_on(std::move(reader)); }

    void set_referenced(bool is_referenced);

    // Ending.
    void close() noexcept override;
    void abort(const Error& why) noexcept;
    /// The part of `abort` that leaves the messages which have arrived.
    void abort_operations(const Error& why) noexcept;
    /// Aborts for an error of the user's own code, which is also logged.
    void abort_with_escaped(const Error& error) noexcept;
    /// Closes, so that the peer sees an error and `on_close` gets this one. If it is too late for that, it logs.
    void fail_operation_without_callback(const Error& error) noexcept;
    void on_close(Completion& closed);
    /// For an `on_close` that has nobody to pass its error on to.
    void log_unheard_end() noexcept { outcome_.log_unless_reported(*loop_); }
    void log_loss(const Error& error) noexcept { outcome_.log_loss(*loop_, error); }
    bool has_unconfirmed_work() const;
    bool has_unread_messages() const { return channel_->unread_bytes().has_value(); }

    bool is_open() const { return life_ == Life::open; }
    bool has_reached_peer() const { return link_ && link_->has_reached_peer(); }
    bool is_on_thread() const { return loop_->is_on_thread(); }
    Protocol protocol() const { return options_->protocol; }
    const QueueLimits& queue_limits() const { return queue_limits_; }
    Counters counters() const;
    Description& description() { return description_; }
    const Description& description() const { return description_; }
    const KnownMemory& memory() const { return *memory_; }
    Loop& loop() const { return *loop_; }
    /// Throws an Error once the link is gone.
    Link& link() const;
    /// `error`, with the connection that it is about.
    Error about_peer(const Error& error) const noexcept;

    /// Runs user code that belongs to this endpoint: an Error that escapes aborts it, as does a lack of memory.
    template <class Call> void guard(Call&& call) noexcept {
        try {
            call();
        } catch (const Error& error) {
            abort_with_escaped(error);
        } catch (const std::bad_alloc&) {
            abort_with_escaped(about_peer(no_memory()));
        }
    }

    void run() noexcept override;
    /// A closed connection is no member of its session, but may have been given callbacks since.
    void on_dropped() noexcept override { drop_callbacks(); }
    bool is_in_background() const override { return life_ <= Life::open && !holds_loop(); }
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
        if (const Error error = failure_of(step)) note_end(error);
    }

    /// Has `run` go through all of its steps.
    void wake() {
        short_cut_ = nullptr;
        burst_ = nullptr;
        if (!is_referenced_) [[unlikely]] {
            update_holding();
        }
        schedule_run();
    }
    void schedule_run() {
        if (!is_running_) loop_->schedule(*this);
    }
    bool may_post() const {
        return life_ < Life::disconnecting && first_contact_.may_speak() && !loop_->is_inherited();
    }

    // connection.cpp
    void hold_back_in_child();
    bool on_receive(Bytes bytes, std::size_t placed) override;
    void on_immediate(const Immediate& immediate) override;
    void drop(const Immediate& immediate) noexcept;
    bool pass_to_channel(Bytes bytes, std::size_t placed);
    bool is_backlogged() const override { return channel_->is_backlogged(); }
    MutableBytes direct_target(Bytes start, std::size_t size) override;
    void on_complete(WorkPtr work) override;
    void on_device_drained() override {
        if (!is_referenced_) wake();
    }
    void on_trouble(const Error& error) override { loop_->log(about_peer(error), Urgency::routine); }
    void run_all_steps();
    void feed_link();
    void post_waiting();
    void collect_finished();
    bool has_operations() const { return queue_limits_.queued_bytes() != 0 || !transfers_.is_idle(); }
    void call_user();
    void deliver_burst();
    int deliver_small_messages(ShortCut& short_cut, int max_count);
    void call_first_callback();
    bool deliver_next();
    bool deliver_next_or_throw();
    void deliver(BlockPtr message);
    void deliver(const Immediate& immediate);
    bool ask_for_loan();
    bool deliver_loan();
    bool takes_callbacks() const;
    void replace_on_message();
    void update_delivery();

    // connection_life.cpp
    LinkSettings prepare_link(const Fabric& fabric, std::optional<std::string_view> user_data);
    void on_ready_to_request() override;
    void on_established(Bytes private_data) override;
    void on_rejected(Bytes private_data) override;
    void apply_peers_terms(Bytes private_data, bool is_client);
    void advance_move();
    void note_unshared(const std::string& obstacle);
    bool is_ready_to_open() const;
    void advance_opening();
    void become_open();
    void start_first_contact();
    bool needs_loop() const;
    void update_holding() noexcept;
    bool lacks_receipts() const;
    bool has_work_on_its_way() const;
    void watch_work_on_its_way();
    void start_closing();
    void answer_peers_close();
    void keep_open_while_reader_advances(std::chrono::milliseconds time_left);
    void advance_closing();
    bool are_writes_in_doubt() const;
    void confirm_writes();
    void on_end(const Error& error) override;
    void note_end(const Error& error);
    Error explain_orderly_end() const;
    void act_on_link_end();
    void end_at_once(const Error& why) noexcept;
    void abort_for_lack_of_memory() noexcept;
    void end(const Error& for_operations);
    void drop_link(OperationQueue& unfinished);
    void keep_budget_for_unread();
    void wait_for_reader();
    void drop_unread_messages();
    void run_last_callbacks();
    void return_unfilled_loan();
    void leave_session();
    void log_abandonment() noexcept;

    Members* members_;       ///< Null once it is closed.
    SessionCounters& tally_; ///< It may be gone by then too.
    std::shared_ptr<Loop> loop_;
    std::shared_ptr<KnownMemory> memory_;
    std::shared_ptr<const Options> options_;
    Description description_;
    std::shared_ptr<const Address> peers_name_; ///< Only a server has one.
    Traffic traffic_{tally_};
    QueueLimits queue_limits_;
    BudgetShare budget_share_;

    Transfers transfers_;
    std::unique_ptr<Channel> channel_;
    CallbackQueue finished_;
    LinkPtr link_;
    std::unique_ptr<Move> move_; ///< Only during the handshake.
    /// Set while the connection is open and nothing is under way. A small message then needs no other step.
    ShortCut* short_cut_ = nullptr;
    /// Set while nothing has happened since a message was packed, and a run is due that will post its frame.
    ShortCut* burst_ = nullptr;

    Callback<void()> prepared_;
    Completion opened_;
    Receiver receiver_;
    Completion on_close_;
    FirstContact first_contact_;
    std::unique_ptr<Timer> closing_timer_; ///< For a close, and for the messages that are unread at the end.
    std::optional<Error> link_end_;        ///< The link has ended, and the next run will act on that.
    Outcome outcome_;
    Receipts receipts_;
    Grace grace_;

    Life life_ = Life::connecting;
    bool is_referenced_ = true;
    // These three describe the current run only.
    bool is_running_ = false;
    bool is_gathering_ = false;
    bool has_new_progress_ = false; ///< Something has finished since this run fed the link.
};

inline bool Connection::try_send_alone(Bytes message) noexcept {
    if (!short_cut_ || is_gathering_ || message.size() > description_.max_message_size) return false;
    bool is_sent = false;
    run_or_abort([&] { is_sent = short_cut_->try_send(message); });
    if (!is_sent) return false;
    is_gathering_ = true;
    schedule_run();
    return true;
}

inline bool Connection::try_pack(Bytes message) noexcept {
    if (!is_open() || !queue_limits_.has_room() || message.size() > description_.max_message_size) return false;
    bool is_packed = false;
    run_or_abort([&] { is_packed = channel_->try_pack(message); });
    return is_packed;
}

inline bool Connection::try_begin_burst(Bytes message) noexcept {
    if (!try_pack(message)) return false;
    post_now_or_gather();
    if (is_open()) burst_ = channel_->short_cut();
    return true;
}

} // namespace uvrdma::detail
