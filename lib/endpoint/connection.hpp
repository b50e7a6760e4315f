#pragma once

#include "base/errors.hpp"
#include "endpoint/callback_queue.hpp"
#include "endpoint/framed/inbox.hpp"
#include "endpoint/framed/outbox.hpp"
#include "endpoint/framed/window_budget.hpp"
#include "endpoint/session_parts.hpp"
#include "transport/fabric.hpp"

namespace uvrdma::detail {

/// What lies behind an Endpoint. The link's events only change state; `run` then calls the user and feeds the
/// link. The parts are in connection_opening.cpp, _operations.cpp, _receiving.cpp, _running.cpp and _closing.cpp.
class Connection final : public Task,
                         public Member,
                         private LinkEvents,
                         public std::enable_shared_from_this<Connection> {
public:
    /// What stays known of a connection after its end.
    struct Description {
        Transport transport = Transport::automatic;
        LinkFacts link;
        std::string private_data;
        std::string fallback_reason;
        bool peer_lacks_atomics = false;
        bool had_reached_peer = false;  ///< It failed to open, although the peer's host had the request.
        bool suggests_fallback = false; ///< The listener turned it away, but may serve it on the fallback transport.
    };

    Connection(const SessionParts& session, std::shared_ptr<const Options> options);

    // Opening. `opened` runs once, from this connection's task. After a call has thrown, `cancel` must follow.
    void connect(Fabric& fabric, const Address& peer, const std::optional<Address>& source, Completion opened);
    /// `peer` is null for the plain protocol.
    void accept(Fabric& fabric, Incoming& incoming, const std::optional<protocol::Hello>& peer,
                std::string_view user_data, Completion opened);
    /// Ends a connection that the user has not been given. `opened` does not run.
    void cancel(const Error& why);

    // The Endpoint's calls. One that has a callback, and no memory to keep it in, throws `std::bad_alloc` and has
    // started nothing.
    void send(Payload& message, Completion& done);
    /// Sends a stream's bytes, in as many messages as it takes. A refusal would leave a gap, and so ends the
    /// connection.
    void send_bytes(Payload& data, Completion& done);
    void write(const RemoteKey& target, Payload& data, Completion& done);
    void write_and_notify(const RemoteKey& target, Payload& data, Payload& notice, Completion& done);
    void atomic(const RemoteKey& target, const AtomicOperands& operands,
                Callback<void(const Error&, std::uint64_t)>& done);
    void read(const RemoteKey& source, Callback<void(const Error&, Buffer)>& done);
    void read(const RemoteKey& source, MutableBytes target, Completion& done);
    void flush(Completion& done);
    /// `request` is in the transport's own terms.
    void post_foreign(Transport transport, BlockPtr request, Completion& done);
    void recv(Callback<void(Buffer)>& on_message);
    void set_paused(bool paused);
    /// Refuses a stream's call with `error`, or if that is none, lets it succeed with nothing sent.
    void finish_unsent(Completion& done, const Error& error);
    void close() noexcept override;
    void abort(const Error& why) noexcept;
    /// Aborts for an error of the user's own code, which is also logged.
    void abort_with_escaped(const Error& error) noexcept;
    void on_close(Completion& closed);
    /// For an `on_close` that has nobody to pass its error on to.
    void log_unheard_end() noexcept;
    /// Closes, so that the peer sees an error and `on_close` gets this one. If it is too late for that, it logs.
    void fail_silent_operation(const Error& error) noexcept;

    bool is_open() const { return stage_ == Stage::open; }
    bool has_reached_peer() const { return link_ && link_->has_reached_peer(); }
    bool is_framed() const { return is_framed_; }
    bool is_on_thread() const { return loop_->is_on_thread(); }
    std::size_t queued_bytes() const { return queued_bytes_; }
    Counters counters() const;
    Description& description() { return description_; }
    const KnownMemory& memory() const { return *memory_; }
    Loop& loop() const { return *loop_; }
    /// Throws an Error once the link is gone.
    Link& link() const;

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
    void abandon() noexcept override;
    void drop_callbacks() noexcept override;
    void check_alive() override;

private:
    enum class Stage : std::uint8_t {
        opening,
        open,
        draining,      ///< Sending what was queued.
        awaiting_peer, ///< Our close is out.
        confirming,    ///< Making sure that the peer has all of ours.
        disconnecting,
        ended,  ///< The link is gone, and callbacks remain.
        closed, ///< The session has let go.
    };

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

    // connection_opening.cpp
    LinkSettings prepare(Fabric& fabric, std::string_view user_data);
    void meet(const protocol::Hello& peer);
    void finish_opening();
    bool become_open();
    void start_nudging(std::chrono::milliseconds delay);
    void start_nudging_once() noexcept;
    void on_established(Bytes private_data) override;
    void on_rejected(Bytes private_data) override;
    Error explain_rejection(Bytes private_data);

    // connection_operations.cpp
    bool admits() const { return stage_ == Stage::open && queued_bytes_ < max_queued_bytes_; }
    Error refusal() const;
    Error check_key(const RemoteKey& key, Access access, std::uint64_t size) const;
    OperationPtr make_operation(Operation::Kind kind, Completion& done);
    template <class Done, class Start> void attempt(const Done& done, const Start& start_it);
    bool try_send_alone(Bytes message) noexcept;
    bool try_pack(Bytes message) noexcept;
    void send_silently(Payload& message);
    void send_with_callback(Payload& message, Completion& done);
    void send_slowly(OperationPtr operation, Payload& message);
    void await_packed(OperationPtr operation, std::size_t size);
    Error check_size(std::size_t message_size) const;
    Error check_atomic(const RemoteKey& key) const;
    Error check_flush() const;
    void start_with(OperationPtr operation, Payload& payload);
    void start(OperationPtr operation);
    void refuse(OperationPtr operation, const Error& error);

    // connection_running.cpp
    void wake() {
        is_settled_ = false;
        wake_for_messages();
    }
    void wake_for_messages() {
        if (!running_) loop_->schedule(*this);
    }
    void do_chores();
    void deliver(BlockPtr message);
    void replace_on_message();
    void kick() noexcept;
    void feed_link();
    void pump();
    void collect_finished();
    void route(OperationPtr operation);
    void call_user();
    bool deliver_message();
    void call_back();
    void update_delivery();
    void on_complete(WorkPtr work) override;

    // connection_receiving.cpp
    bool on_receive(Bytes bytes, std::size_t placed) override;
    bool try_receive_alone(Bytes frame);
    bool receive_slowly(Bytes bytes, std::size_t placed);
    void receive_frame(Bytes frame, std::size_t placed);
    void receive_control(const protocol::Record& record);
    void receive_refund(Bytes body);
    void receive_plain(Bytes message);
    bool is_backlogged() const override;
    MutableBytes direct_target(Bytes start, std::size_t size) override;

    // connection_closing.cpp
    void start_closing();
    void advance_closing();
    void note_end(const Error& error);
    void handle_end();
    Error explain_orderly_end() const;
    void abort_for_lack_of_memory() noexcept;
    void log_once(const Error& error) noexcept;
    void keep_only_unread_bytes();
    void end(const Error& for_operations);
    void drop_link(OperationQueue& unfinished);
    void finish();
    Error about_peer(const Error& error) const noexcept;
    void on_trouble(const Error& error) override;
    void on_end(const Error& error) override;

    Members* session_;
    std::shared_ptr<Loop> loop_;
    std::shared_ptr<KnownMemory> memory_;
    std::shared_ptr<const Options> options_;
    Description description_;
    Counters counters_;

    Framer framer_;
    Outbox outbox_;
    Transfers transfers_;
    Inbox inbox_;
    CreditSizer sizer_;
    CallbackQueue finished_;
    LinkPtr link_;

    Completion opened_;
    Callback<void(Buffer)> on_message_;
    Callback<void(Buffer)> next_on_message_; ///< Set while `on_message_` may be running.
    Completion on_close_;
    std::unique_ptr<Timer> opening_timer_;
    std::unique_ptr<Timer> closing_timer_;
    std::optional<Error> link_end_; ///< Noted, and not yet acted on.
    Error outcome_;                 ///< For `on_close_`.

    std::uint64_t peer_max_message_size_ = 0;
    std::size_t max_queued_bytes_;
    std::size_t queued_bytes_ = 0;
    std::size_t flushes_ = 0; ///< Started, and not yet called back.

    Stage stage_ = Stage::opening;
    bool is_framed_;
    bool is_active_ = false;
    bool established_ = false;
    bool heard_ = false;
    bool was_answered_ = false; ///< A read or an atomic has come back.
    bool nudges_after_first_operation_ = false;
    bool outcome_is_logged_ = false;
    bool may_post_ = false;
    bool paused_ = false;
    bool delivering_ = false;
    bool replace_on_message_ = false;
    bool peer_closed_ = false;
    bool incomplete_ = false;    ///< An operation was dropped, so the peer must not see a clean close.
    bool keeps_backlog_ = false; ///< The peer ended cleanly, so its messages wait for the user.
    bool running_ = false;
    bool gathering_ = false;
    /// Open and framed, with nothing under way: a small message, in or out, then needs none of the other steps.
    bool is_settled_ = false;
    bool link_progressed_ = false;
};

} // namespace uvrdma::detail
