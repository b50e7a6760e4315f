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
    return one && other ? one->is_same_as(*other) : one == other;
}

} // namespace

Acceptor::Acceptor(SessionCore& session, OnEndpoint on_endpoint)
    : session_(&session), loop_(session.loop()), secret_(session.secret()),
      on_endpoint_(std::make_shared<OnEndpoint>(std::move(on_endpoint))) {}

void Acceptor::check_startable() const {
    session_->members().require_open_session();
    if (!*on_endpoint_) throw Error(std::errc::invalid_argument, "the callback is empty");
}

void Acceptor::prepare_to_receive() {
    Reception::Owner& owner = *this;
    reception_ = std::make_unique<Reception>(*session_, options_, address_, switchboard_, owner);
    waker_ = std::make_unique<Waker>(*loop_, [this] { loop_->schedule(*this); });
    recipient_.waker = waker_.get();
}

void Acceptor::listen(std::string_view address, const Options& options) try {
    check_startable();
    if (!options.source_address.empty()) throw Error(std::errc::invalid_argument, "source_address is for connect only");
    options_ = checked(options);
    if (secret_) Secret::check(options);
    PortEvents& events = *this;
    if (options.protocol == Protocol::framed) gate_ = std::make_unique<Gate>(*loop_, secret_, *options_, events);
    switchboard_ = std::make_shared<Switchboard>();
    prepare_to_receive();
    distributor_ = std::make_shared<Distributor>(recipient_, options.max_handshakes);
    names_ = std::make_shared<PeerNames>();
    ports_ = std::make_unique<Ports>(*session_, address, *options_, events, *switchboard_);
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
    switchboard_ = other.switchboard_;
    address_ = other.address_;
    port_ = other.port_;
    is_share_ = true;
    prepare_to_receive();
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
    Gate::Standing standing = Gate::Standing::needs_no_proof;
    bool is_for_move = false;
    const Error error = failure_of([&] {
        is_for_move = switchboard_->try_take(incoming, *loop_);
        if (gate_ && !is_for_move) standing = gate_->admit(incoming);
    });
    if (is_for_move) return;
    if (!error) {
        take_in(std::move(incoming), standing);
    } else if (error == std::errc::permission_denied) {
        reception_->turn_away(*incoming, Verdict::denied, error);
    } else {
        const bool needs_encryption = error == std::errc::protocol_not_supported; // which the fallback has
        reception_->turn_away(*incoming, Verdict::unable, error, needs_encryption);
    }
}

void Acceptor::on_proven(Handshake::Proven proven, const Address& client) {
    if (!proven.incoming) {
        gate_->expect(std::move(proven.proof), client);
        return;
    }
    wrap_as_proven(proven.incoming, std::move(proven.proof));
    take_in(std::move(proven.incoming), Gate::Standing::is_proven);
}

void Acceptor::take_in(std::unique_ptr<Incoming> incoming, Gate::Standing standing) noexcept {
    ArrivalPtr arrival;
    const Error error = failure_of([&] {
        arrival = std::make_unique<Arrival>();
        arrival->must_prove = standing == Gate::Standing::must_prove;
        if (!arrival->must_prove) arrival->name = names_->take(incoming->peer());
    });
    if (error) {
        reception_->turn_away(*incoming, Verdict::unable, error);
        return;
    }
    arrival->incoming = std::move(incoming);
    if (!arrival->must_prove) assign(arrival);
    if (!arrival) return;
    if (standing == Gate::Standing::is_proven) {
        arrival->is_proven = true;
        arrivals_.push_front(std::move(arrival));
    } else {
        arrivals_.push(std::move(arrival));
    }
    loop_->schedule(*this);
}

void Acceptor::assign(ArrivalPtr& arrival) noexcept {
    const Error error = failure_of([&] { distributor_->assign(arrival); });
    if (error) reception_->log(arrival->incoming->peer(), error); // the client is then served here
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

void Acceptor::on_trouble(const Error& error) noexcept {
    loop_->log(or_no_memory([&] { return in_context("listener " + address_, error); }), Urgency::routine);
}

void Acceptor::on_room() noexcept {
    may_have_memory_ = reception_->has_postponed();
    if (may_have_memory_ || !arrivals_.empty()) loop_->schedule(*this);
}

void Acceptor::run() noexcept {
    if (!session_) return;
    if (!is_share_) assign_returned_clients();
    if (is_share_ && !distributor_->collect_clients(recipient_, arrivals_)) {
        close();
        return;
    }
    if (std::exchange(may_have_memory_, false)) reception_->open_postponed();
    // A callback that closes the listener empties the arrivals.
    while (!arrivals_.empty() && !loop_->is_inherited() && !must_wait_for_room()) handle_arrival(arrivals_.pop());
    if (loop_->is_inherited()) loop_->schedule(*this); // a callback has forked
}

/// Whether the next client waits until a handshake ends or stalls. If too many wait, the oldest does not, so that
/// those who came before cannot keep a newcomer out.
bool Acceptor::must_wait_for_room() {
    if (arrivals_.front().is_proven || reception_->has_room(0, true)) return false;
    return arrivals_.size() <= options_->max_handshakes && !arrivals_.front().was_handed;
}

void Acceptor::handle_arrival(ArrivalPtr arrival) noexcept {
    // It was assigned before the listener had its `on_request`, or before this share gave up its own.
    const bool is_decided = arrival->approval || arrival->was_handed;
    const bool lacks_a_decision = is_share_ && !on_request_ && !is_decided && distributor_->listener_decides();
    if (lacks_a_decision) {
        pass_on(std::move(arrival));
        return;
    }

    std::shared_ptr<Applicant> applicant;
    if (const Error error = failure_of([&] { applicant = admit(arrival); })) {
        reception_->turn_away(*arrival->incoming, Verdict::unable, error);
        return;
    }
    if (applicant) decide_on(applicant);
}

/// Takes `arrival`, unless it throws or turns the client away.
std::shared_ptr<Applicant> Acceptor::admit(ArrivalPtr& arrival) {
    Incoming& incoming = *arrival->incoming;
    auto hello = protocol::decode_hello(incoming.private_data());
    if (hello && hello->verdict != Verdict::proceed) hello.reset();
    if (hello.has_value() != (options_->protocol == Protocol::framed)) {
        reception_->turn_away(incoming, hello ? Verdict::speaks_plain : Verdict::speaks_framed,
                              {std::errc::protocol_not_supported, hello ? "this listener speaks the plain protocol"
                                                                        : "this listener speaks the framed protocol"});
        return nullptr;
    }
    if (const Error obstacle = incoming.obstacle()) {
        reception_->turn_away(incoming, Verdict::unable, obstacle, reception_->has_fallback_for(incoming));
        return nullptr;
    }
    if (!arrival->is_proven && !reception_->has_room(0, false)) throw too_many_handshakes();

    std::string private_data = hello ? hello->data : as_string(incoming.private_data());
    std::shared_ptr<Applicant> applicant = reception_->admit(arrival);
    applicant->acceptor = this;
    applicant->private_data = std::move(private_data);
    return applicant;
}

void Acceptor::decide_on(const std::shared_ptr<Applicant>& applicant) {
    const auto decide = on_request_;
    const std::optional<std::string>& approval = applicant->arrival->approval;
    const bool has_decided = approval && !is_share_;
    if (!decide || has_decided || applicant->arrival->must_prove) {
        reception_->open(*applicant, approval ? *approval : options_->private_data);
        return;
    }

    const Error error = failure_of([&] { (*decide)(Internals::request(applicant)); });
    if (!error) return;
    reception_->log(applicant->peer, error, Urgency::urgent);
    if (loop_->is_inherited()) return;
    if (applicant->handshake || applicant->postponed) {
        reception_->give_up(*applicant, {error.code(), "on_request threw after it had accepted"});
    } else if (applicant->acceptor) {
        reject(*applicant, {}); // the application's own words are not for the client
    }
}

/// For a client that will not be answered here. One that a share got in turn goes back to the listener.
void Acceptor::pass_on(ArrivalPtr arrival) noexcept {
    if (!arrival->was_handed) distributor_->give_back(arrival);
    if (!arrival || LeaveSocketsToFork::is_in_force()) return;
    reception_->turn_away(*arrival->incoming, Verdict::unable, listener_closed());
}

KeyHolder Acceptor::keep_for_keys(Applicant& applicant) {
    applicant.has_keys = true;
    Incoming& incoming = *applicant.arrival->incoming;
    return incoming.key_holder(session_->fabrics().get(incoming.transport()));
}

void Acceptor::accept(Applicant& applicant, std::string_view private_data, std::shared_ptr<AcceptCallback> callback) {
    check_private_data(private_data, options_->protocol);
    if (!applicant.arrival) return;
    applicant.callback = std::move(callback);
    if (!is_share_ && !applicant.has_keys && !applicant.callback) {
        const Error error = failure_of([&] { applicant.arrival->approval = private_data; });
        if (error) {
            reception_->give_up(applicant, error);
            return;
        }
        assign(applicant.arrival);
        if (!applicant.arrival) {
            reception_->forget(applicant);
            return;
        }
    }
    reception_->open(applicant, private_data);
}

void Acceptor::reject(Applicant& applicant, std::string_view private_data) {
    check_private_data(private_data, options_->protocol);
    if (!applicant.arrival) return;
    const Error error = failure_of([&] {
        std::string answer(private_data);
        if (options_->protocol == Protocol::framed) {
            answer = protocol::encode({.verdict = Verdict::rejected, .data = answer});
        }
        // Some devices report a rejection without data just as they do a lost connection, and the client would try
        // again.
        if (answer.empty()) answer.push_back('\0');
        applicant.arrival->incoming->reject(as_bytes(answer));
    });
    if (error) reception_->log(applicant.peer, error);
    ++session_->tally().connections_refused;
    reception_->forget(applicant);
}

void Acceptor::hand_to(Applicant& applicant, Acceptor& share) {
    require_argument(share.is_share_ && share.distributor_ == distributor_,
                     "hand_to needs a share of this client's listener, from Session::share");
    if (!applicant.arrival) return;
    require_argument(!applicant.has_keys, "hand_to: the client has been given a key of this session");
    require_argument(!applicant.arrival->was_handed, "hand_to: the client was handed on before");
    const Error error = failure_of([&] { distributor_->hand_to(share.recipient_, applicant.arrival); });
    if (error) reception_->turn_away(*applicant.arrival->incoming, Verdict::unable, error);
    reception_->forget(applicant);
}

void Acceptor::on_opened(const std::shared_ptr<Connection>& connection, AcceptCallback* callback) {
    const auto on_endpoint = on_endpoint_;
    connection->user_calls().guard([&] {
        if (callback) {
            callback->succeed(Internals::endpoint(connection));
        } else {
            (*on_endpoint)(Internals::endpoint(connection));
        }
    });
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
    while (Applicant* next = reception_->any()) {
        Applicant& applicant = *next;
        if (applicant.arrival) {
            pass_on(std::move(applicant.arrival));
            reception_->forget(applicant);
        } else {
            // Its client has been answered, so nobody else can take it.
            reception_->give_up(applicant, listener_closed());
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
