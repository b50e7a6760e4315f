#include "layers/calls/calls_state.hpp"

#include "base/errors.hpp"
#include "base/time.hpp"

namespace uvrdma::detail {
namespace {

Error endpoint_closed() noexcept {
    return or_no_memory([] { return Error(Errc::closed, "the endpoint was closed before the call was answered"); });
}

} // namespace

/// The endpoint's `on_close`. The user's callbacks may capture their own Calls, so when a session destroys this
/// uncalled, they have to go too.
class CallsState::EndHook {
public:
    explicit EndHook(std::shared_ptr<CallsState> state) : state_(std::move(state)) {}
    EndHook(EndHook&&) noexcept = default;
    ~EndHook() {
        if (!state_) return;
        state_->is_end_hooked_ = false;
        if (!state_->is_recv_hooked_ && !state_->endpoint().is_open()) state_->drop_callbacks();
    }

    void operator()(const Error& error) { std::exchange(state_, nullptr)->on_end(error); }

private:
    std::shared_ptr<CallsState> state_;
};

/// The endpoint's `recv`. It is destroyed after `on_close` has run, so if the user has set an `on_close` in place of
/// ours, this is where ours comes back.
class CallsState::MessageHook {
public:
    explicit MessageHook(std::shared_ptr<CallsState> state) : state_(std::move(state)) {
        state_->is_recv_hooked_ = true;
    }
    MessageHook(MessageHook&&) noexcept = default;
    ~MessageHook() {
        if (!state_) return;
        state_->is_recv_hooked_ = false;
        if (state_->stage_ == Stage::running || !state_->notices_.empty()) state_->hook_end();
    }

    void operator()(Buffer message) { state_->on_message(std::move(message)); }

private:
    std::shared_ptr<CallsState> state_;
};

void CallsState::start() {
    hook_end();
    endpoint().recv(MessageHook(shared_from_this()));
    endpoint().resume();
}

void CallsState::serve(Callee::Handler handler) {
    const bool is_kept = handler && stage_ == Stage::running;
    callee_.replace_handler(is_kept ? std::make_shared<Callee::Handler>(std::move(handler)) : nullptr);
}

std::uint64_t CallsState::call(std::uint32_t method, Payload& request, Notice::Call& done, CallOptions& options) {
    return stage_ == Stage::abandoned ? 0 : caller_.call(method, request, done, options);
}

void CallsState::close() {
    endpoint().close();
    caller_.fail_all(endpoint_closed());
}

void CallsState::on_close(Completion closed) {
    if (stage_ == Stage::abandoned) return;
    const auto self = shared_from_this(); // the caller's handle may be a capture of the former callback
    on_close_ = std::move(closed);
    if (stage_ == Stage::ended) hook_end();
}

void CallsState::on_message(Buffer message) {
    const std::optional<Trailer> trailer = Trailer::decode(message.bytes());
    if (!trailer) throw protocol_error("sent a message that is no part of a call: both sides must make a Calls");
    message.truncate(message.size() - Trailer::size);
    switch (trailer->kind) {
    case Trailer::Kind::request: callee_.on_request(*trailer, message, {shared_from_this(), &callee_}); break;
    case Trailer::Kind::cancel: callee_.on_cancel(*trailer); break;
    default: caller_.on_answer(*trailer, message);
    }
    release_loop_if_idle();
}

// A flush ends when the queue that was before it has emptied.
void CallsState::wait_for_room() noexcept {
    if (waits_for_room_ || !endpoint().is_open()) return;
    const auto send_held = [self = shared_from_this()](const Error& error) {
        self->waits_for_room_ = false;
        if (error && self->endpoint().is_open()) throw Error(error);
        self->callee_.send_held();
        self->caller_.send_held();
    };
    waits_for_room_ = true;
    if (failure_of([&] { endpoint().flush(send_held); })) endpoint().abort();
}

// The timer is left alone when a call ends in time, so steady calls restart it only once in each timeout. It runs
// for a call with no deadline too, because it keeps the loop running where the endpoint is unreferenced.
void CallsState::wake_by(std::uint64_t deadline_ns) noexcept {
    if (stage_ != Stage::running) return;
    if (!timer_deadline_ns_ || deadline_ns < *timer_deadline_ns_) start_timer_for(deadline_ns);
    if (!std::exchange(is_timer_referenced_, true)) timer_.ref();
}

void CallsState::release_loop_if_idle() noexcept {
    if (caller_.has_awaited_calls() || !notices_.empty()) return;
    if (std::exchange(is_timer_referenced_, false)) timer_.unref();
}

void CallsState::start_timer_for(std::uint64_t deadline_ns) noexcept {
    const auto on_time = [self = shared_from_this(), count = timer_count_ + 1](const Error& error) {
        if (count == self->timer_count_) self->on_timer(error);
    };
    const Error lack_of_memory = failure_of([&] {
        SessionTimer sooner = start_timer(endpoint(), time_until(deadline_ns, uv_hrtime()), on_time);
        SessionTimer replaced = std::exchange(timer_, std::move(sooner));
        replaced.cancel();
        timer_deadline_ns_ = deadline_ns;
        ++timer_count_;
    });
    if (lack_of_memory) endpoint().abort(); // its end runs the callbacks, and needs no memory
}

void CallsState::tell_soon(NoticePtr notice, const Error& error) noexcept {
    if (!notice) return;
    notice->error = error;
    notices_.push(std::move(notice));
    if (stage_ == Stage::running) {
        wake_by(0);
    } else {
        hook_end();
    }
}

void CallsState::on_timer(const Error& error) {
    timer_deadline_ns_ = 0; // what is queued from here on is told below, and needs no timer
    const bool is_session_closing = static_cast<bool>(error);
    if (is_session_closing) caller_.fail_all(endpoint_closed());
    const std::uint64_t next_deadline_ns = caller_.end_overdue_calls();
    timer_deadline_ns_.reset();
    if (caller_.has_awaited_calls()) wake_by(next_deadline_ns);

    // What these callbacks queue waits for the next timer, so that the loop gets its turn.
    const Notice* const last = notices_.back();
    for (bool is_done = false; !is_done && !notices_.empty();) {
        is_done = notices_.front() == last;
        tell_next();
    }
}

void CallsState::tell_next() {
    const NoticePtr notice = notices_.pop();
    notice->call(notice->error, {});
}

void CallsState::hook_end() noexcept {
    if (is_end_hooked_) return;
    is_end_hooked_ = true;
    failure_of([this] { endpoint().on_close(EndHook(shared_from_this())); });
}

// It runs one callback at a time, because any of them may throw, or destroy the session.
void CallsState::on_end(const Error& error) {
    if (stage_ == Stage::running) {
        stage_ = Stage::ended;
        ++timer_count_;
        timer_.cancel();
        end_all_calls(error ? error : endpoint_closed());
        const auto handler = callee_.replace_handler(nullptr);
    }
    is_end_hooked_ = false;
    if (!notices_.empty()) {
        hook_end();
        if (notices_.front()->error.code() == error.code()) is_end_heard_ = true;
        tell_next();
        return;
    }
    const bool was_heard = std::exchange(is_end_heard_, true);
    if (on_close_) {
        std::exchange(on_close_, {})(error);
    } else if (!was_heard) {
        endpoint().log_unheard_end();
    }
}

void CallsState::end_all_calls(const Error& why) noexcept {
    caller_.fail_all(why);
    caller_.settle_all();
    callee_.cancel_all(why);
}

void CallsState::drop_callbacks() noexcept {
    stage_ = Stage::abandoned;
    is_end_hooked_ = true; // so that what is queued now is only collected
    end_all_calls(endpoint_closed());
    // Each is taken out before any is destroyed, because their captures may call this object.
    const Fifo<Notice> notices = std::move(notices_);
    const Completion on_close = std::move(on_close_);
    const auto handler = callee_.replace_handler(nullptr);
    is_end_hooked_ = false;
}

} // namespace uvrdma::detail
