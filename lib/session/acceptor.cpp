// A listener's life, and the steps of each client's handshake.

#include "session/acceptor.hpp"

#include "base/errors.hpp"
#include "loop/socket_descriptor.hpp"
#include "session/options_check.hpp"
#include "transport/choice.hpp"

namespace uvrdma::detail {
namespace {

using protocol::Verdict;

Error listener_closed() noexcept {
    return or_no_memory([] { return Error(Errc::closed, "the listener has closed"); });
}

bool are_same(const Secret* one, const Secret* other) {
    return one && other ? std::ranges::equal(one->bytes(), other->bytes()) : one == other;
}

} // namespace

Acceptor::Acceptor(SessionCore& session, OnEndpoint on_endpoint)
    : session_(&session), loop_(session.loop()), secret_(session.secret()),
      on_endpoint_(std::make_shared<OnEndpoint>(std::move(on_endpoint))) {}

void Acceptor::check_startable() const {
    session_->members().require_open_session();
    if (!*on_endpoint_) throw Error(std::errc::invalid_argument, "the callback is empty");
}

void Acceptor::prepare_recipient() {
    waker_ = std::make_unique<Waker>(*loop_, [this] { loop_->schedule(*this); });
    recipient_.waker = waker_.get();
}

void Acceptor::listen(std::string_view address, const Options& options) try {
    check_startable();
    if (!options.source_address.empty()) throw Error(std::errc::invalid_argument, "source_address is for connect only");
    options_ = checked(options);
    if (secret_) Secret::check(options);
    if (options.protocol == Protocol::framed) gate_ = std::make_unique<Gate>(*loop_, secret_, options_->timeout);
    prepare_recipient();
    distributor_ = std::make_shared<Distributor>(recipient_, options.max_handshakes);
    names_ = std::make_shared<PeerNames>();
    ports_ = std::make_unique<Ports>(*session_, address, *options_, static_cast<PortEvents&>(*this));
    address_ = ports_->address();
    port_ = ports_->number();
    session_->members().join(shared_from_this());
} catch (const Error& error) {
    throw in_context("listen on " + (address.empty() ? "\"\"" : printable(address)), error);
}

void Acceptor::share(const Acceptor& other, const ShareOptions& options) try {
    check_startable();
    if (!other.loop_->is_usable()) {
        throw Error(std::errc::operation_not_permitted,
                    "the listener belongs to the process that this one was forked from, and only threads can share it");
    }
    require_argument(are_same(secret_.get(), other.secret_.get()), "both sessions must have the same secret, or none");
    recipient_.handed_only = options.handed_only;
    options_ = other.options_;
    distributor_ = other.distributor_;
    address_ = other.address_;
    port_ = other.port_;
    is_share_ = true;
    prepare_recipient();
    session_->members().join(shared_from_this());
    const Error failure = failure_of([this] {
        if (!distributor_->add_share(recipient_)) throw Error(Errc::closed, "the listener is closed");
    });
    if (!failure) return;
    session_->members().leave(*this);
    throw Error(failure);
} catch (const Error& error) {
    throw in_context("share " + other.address_, error);
}

void Acceptor::set_on_request(OnRequest decide) {
    if (!session_) return;
    const auto previous = std::exchange(on_request_, decide ? std::make_shared<OnRequest>(std::move(decide)) : nullptr);
    distributor_->set_decides(recipient_, on_request_ != nullptr);
}

void Acceptor::set_referenced(bool is_referenced) {
    if (session_) session_->members().set_holding(*this, is_referenced);
}

void Acceptor::set_on_close(Callback<void()> closed) {
    auto task = closed ? loop_->make_task(std::move(closed)) : nullptr;
    if (session_) {
        on_close_.swap(task);
    } else if (task) {
        loop_->prepare_scheduling();
        loop_->schedule(*task, task);
    }
}

void Acceptor::on_incoming(std::unique_ptr<Incoming> incoming) {
    if (gate_ && !passes_gate(incoming)) return;
    ArrivalPtr arrival;
    const Error error = failure_of([&] {
        arrival = std::make_unique<Arrival>();
        arrival->name = names_->take(incoming->peer());
    });
    if (error) {
        turn_away(*incoming, Verdict::unable, error);
        return;
    }
    arrival->incoming = std::move(incoming);
    assign(arrival);
    if (!arrival) return;
    arrivals_.push(std::move(arrival));
    loop_->schedule(*this);
}

bool Acceptor::passes_gate(std::unique_ptr<Incoming>& incoming) noexcept {
    bool passes = false;
    const Error error = failure_of([&] { passes = gate_->admit(incoming); });
    if (error) turn_away(*incoming, error == std::errc::permission_denied ? Verdict::denied : Verdict::unable, error);
    return passes;
}

void Acceptor::assign(ArrivalPtr& arrival) noexcept {
    const Error error = failure_of([&] { distributor_->assign(arrival); });
    if (error) log(arrival->incoming->peer(), error); // the client is then served here
}

void Acceptor::assign_returned_clients() {
    Arrivals returned;
    distributor_->collect_clients(recipient_, returned);
    while (!returned.empty()) {
        ArrivalPtr arrival = returned.pop();
        assign(arrival);
        if (arrival) arrivals_.push(std::move(arrival));
    }
}

void Acceptor::on_client_lost(const Address& peer, const Error& why) {
    ++session_->tally().connections_failed;
    log(peer, why);
}

void Acceptor::on_trouble(const Error& error) noexcept {
    loop_->log(or_no_memory([&] { return in_context("listener " + address_, error); }), Urgency::routine);
}

void Acceptor::log(const Address& peer, const Error& error, Urgency urgency) noexcept {
    const auto describe = [&] { return in_context("listener " + address_ + ": client " + peer.to_string(), error); };
    loop_->log(or_no_memory(describe), urgency);
}

void Acceptor::run() noexcept {
    if (!session_) return;
    if (!is_share_) assign_returned_clients();
    if (is_share_ && !distributor_->collect_clients(recipient_, arrivals_)) {
        close();
        return;
    }
    if (std::exchange(may_have_memory_, false)) open_postponed_connections();
    // A callback that closes the listener empties the arrivals.
    while (!arrivals_.empty() && !loop_->is_inherited() && !must_wait_for_room()) handle_arrival(arrivals_.pop());
    if (loop_->is_inherited()) loop_->schedule(*this); // a callback has forked
}

void Acceptor::handle_arrival(ArrivalPtr arrival) noexcept {
    // It was assigned before the listener had its `on_request`, or before this share gave up its own.
    const bool is_decided = arrival->approval || arrival->was_handed;
    const bool lacks_a_decision = is_share_ && !on_request_ && !is_decided && distributor_->listener_decides();
    if (lacks_a_decision) {
        pass_on(std::move(arrival));
        return;
    }

    std::shared_ptr<Handshake> handshake;
    if (const Error error = failure_of([&] { handshake = begin_handshake(arrival); })) {
        turn_away(*arrival->incoming, Verdict::unable, error);
        return;
    }
    if (handshake) decide_on(handshake);
}

/// Takes `arrival`, unless it throws or turns the client away.
std::shared_ptr<Handshake> Acceptor::begin_handshake(ArrivalPtr& arrival) {
    Incoming& incoming = *arrival->incoming;
    auto hello = protocol::decode_hello(incoming.private_data());
    if (hello && hello->verdict != Verdict::proceed) hello.reset();
    if (hello.has_value() != (options_->protocol == Protocol::framed)) {
        turn_away(incoming, hello ? Verdict::speaks_plain : Verdict::speaks_framed,
                  {std::errc::protocol_not_supported,
                   hello ? "this listener speaks the plain protocol" : "this listener speaks the framed protocol"});
        return nullptr;
    }
    if (const Error obstacle = incoming.obstacle()) {
        turn_away(incoming, Verdict::unable, obstacle, has_fallback_for(incoming));
        return nullptr;
    }
    if (handshakes_.size() >= options_->max_handshakes) throw too_many_handshakes();

    if (!timer_) timer_ = std::make_unique<Timer>(*loop_, [this] { on_timer(); });
    if (!timer_->is_running()) timer_->start(options_->timeout);
    auto handshake = std::make_shared<Handshake>();
    handshake->acceptor = this;
    handshake->loop = loop_;
    handshake->began = loop_->now();
    handshake->peer = *arrival->name;
    handshake->private_data = hello ? hello->data : as_string(incoming.private_data());
    handshake->place = handshakes_.insert(handshakes_.end(), handshake);
    handshake->arrival = std::move(arrival);
    return handshake;
}

void Acceptor::decide_on(const std::shared_ptr<Handshake>& handshake) {
    const auto decide = on_request_;
    const std::optional<std::string>& approval = handshake->arrival->approval;
    const bool has_decided = approval && !is_share_;
    if (!decide || has_decided) {
        open_connection(*handshake, approval ? *approval : options_->private_data);
        return;
    }

    const Error error = failure_of([&] { (*decide)(Internals::request(handshake)); });
    if (!error) return;
    log(handshake->peer, error, Urgency::urgent);
    if (loop_->is_inherited()) return;
    if (handshake->connection || handshake->postponed) {
        give_up(*handshake, {error.code(), "on_request threw after it had accepted"});
    } else if (handshake->acceptor) {
        reject(*handshake, {}); // the application's own words are not for the client
    }
}

bool Acceptor::has_fallback_for(const Incoming& incoming) const {
    return can_fall_back(options_->transport, incoming.transport());
}

void Acceptor::turn_away(Incoming& incoming, Verdict verdict, const Error& why, bool suggests_fallback) noexcept {
    ++session_->tally().connections_refused;
    log(incoming.peer(), why);
    // Without memory for the answer, the client is dropped unanswered.
    failure_of([&] {
        const protocol::Hello refusal{.verdict = verdict,
                                      .suggests_fallback = suggests_fallback,
                                      .data = why.message().substr(0, protocol::max_refusal_text)};
        incoming.reject(as_bytes(protocol::encode(refusal)));
    });
}

/// For a client that will not be answered here. One that a share got in turn goes back to the listener.
void Acceptor::pass_on(ArrivalPtr arrival) noexcept {
    if (!arrival->was_handed) distributor_->give_back(arrival);
    if (!arrival || LeaveSocketsToFork::is_in_force()) return;
    turn_away(*arrival->incoming, Verdict::unable, listener_closed());
}

KeyHolder Acceptor::keep_for_keys(Handshake& handshake) {
    handshake.has_keys = true;
    Incoming& incoming = *handshake.arrival->incoming;
    return incoming.key_holder(session_->fabrics().get(incoming.transport()));
}

void Acceptor::accept(Handshake& handshake, std::string_view private_data, std::shared_ptr<AcceptCallback> callback) {
    check_private_data(private_data, options_->protocol);
    if (!handshake.arrival) return;
    handshake.callback = std::move(callback);
    if (!is_share_ && !handshake.has_keys && !handshake.callback) {
        const Error error = failure_of([&] { handshake.arrival->approval = private_data; });
        if (error) {
            give_up(handshake, error);
            return;
        }
        assign(handshake.arrival);
        if (!handshake.arrival) {
            forget(handshake);
            return;
        }
    }
    open_connection(handshake, private_data);
}

Error Acceptor::try_to_open(Handshake& handshake, std::string_view private_data) noexcept {
    Incoming& incoming = *handshake.arrival->incoming;
    Error error = failure_of([&] {
        handshake.connection = std::make_shared<Connection>(session_->parts(), options_);
        handshake.connection->accept(session_->fabrics().get(incoming.transport()), incoming, handshake.arrival->name,
                                     private_data,
                                     [this, kept = *handshake.place](const Error& end) { on_opened(*kept, end); });
    });
    if (error && handshake.connection) std::exchange(handshake.connection, nullptr)->cancel(error);
    return error;
}

void Acceptor::reject(Handshake& handshake, std::string_view private_data) {
    check_private_data(private_data, options_->protocol);
    if (!handshake.arrival) return;
    const Error error = failure_of([&] {
        std::string answer(private_data);
        if (options_->protocol == Protocol::framed) {
            answer = protocol::encode({.verdict = Verdict::rejected, .data = answer});
        }
        // Some devices report a rejection without data just as they do a lost connection, and the client would try
        // again.
        if (answer.empty()) answer.push_back('\0');
        handshake.arrival->incoming->reject(as_bytes(answer));
    });
    if (error) log(handshake.peer, error);
    ++session_->tally().connections_refused;
    forget(handshake);
}

void Acceptor::hand_to(Handshake& handshake, Acceptor& share) {
    require_argument(share.is_share_ && share.distributor_ == distributor_,
                     "hand_to needs a share of this client's listener, from Session::share");
    if (!handshake.arrival) return;
    require_argument(!handshake.has_keys, "hand_to: the client has been given a key of this session");
    require_argument(!handshake.arrival->was_handed, "hand_to: the client was handed on before");
    const Error error = failure_of([&] { distributor_->hand_to(share.recipient_, handshake.arrival); });
    if (error) turn_away(*handshake.arrival->incoming, Verdict::unable, error);
    forget(handshake);
}

void Acceptor::on_opened(Handshake& handshake, const Error& error) {
    const std::shared_ptr<Connection> connection = handshake.connection;
    if (error) {
        on_client_lost(handshake.peer, error);
        report_failure(handshake, error);
    }
    const auto callback = std::move(handshake.callback);
    forget(handshake);
    if (error) return;
    ++session_->tally().connections_accepted;
    const auto on_endpoint = on_endpoint_;
    connection->user_calls().guard([&] {
        if (callback) {
            callback->succeed(Internals::endpoint(connection));
        } else {
            (*on_endpoint)(Internals::endpoint(connection));
        }
    });
}

void Acceptor::report_failure(Handshake& handshake, const Error& why) noexcept {
    const auto callback = std::move(handshake.callback);
    if (!callback) return;
    callback->fail_soon(or_no_memory([&] { return in_context("client " + handshake.peer.to_string(), why); }));
}

void Acceptor::give_up(Handshake& handshake, const Error& why, bool suggests_fallback) noexcept {
    if (handshake.connection) handshake.connection->cancel(why);
    if (handshake.postponed) take_up(handshake);
    if (handshake.arrival) {
        turn_away(*handshake.arrival->incoming, Verdict::unable, why, suggests_fallback);
    } else {
        on_client_lost(handshake.peer, why);
    }
    report_failure(handshake, why);
    forget(handshake);
}

void Acceptor::forget(Handshake& handshake) {
    handshake.acceptor = nullptr;
    handshake.arrival.reset();
    handshake.connection.reset();
    handshakes_.erase(handshake.place);
    look_for_room_soon();
}

void Acceptor::stop() noexcept {
    ports_.reset();
    gate_.reset();
    if (is_share_) {
        distributor_->remove_share(recipient_);
    } else {
        distributor_->close();
    }
    distributor_->collect_clients(recipient_, arrivals_);
    waker_.reset();
    timer_.reset();
    while (!handshakes_.empty()) {
        Handshake& handshake = *handshakes_.front();
        if (handshake.arrival) {
            pass_on(std::move(handshake.arrival));
            forget(handshake);
        } else {
            give_up(handshake, listener_closed()); // its client has been answered, so nobody else can take it
        }
    }
    while (!arrivals_.empty()) pass_on(arrivals_.pop());
}

void Acceptor::close() noexcept {
    if (!session_) return;
    const auto self = shared_from_this(); // the caller's handle may be one of the captures
    stop();
    if (on_close_) loop_->schedule(*on_close_, on_close_);
    std::exchange(session_, nullptr)->members().leave(*this);
    drop_callbacks();
}

void Acceptor::abandon() noexcept {
    stop();
    session_ = nullptr;
}

void Acceptor::drop_callbacks() noexcept {
    const auto on_endpoint = std::move(on_endpoint_);
    const auto on_request = std::move(on_request_);
    const auto on_close = std::move(on_close_);
}

} // namespace uvrdma::detail
