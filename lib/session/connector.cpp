#include "session/connector.hpp"

#include "base/errors.hpp"
#include "session/options_check.hpp"

namespace uvrdma::detail {
namespace {

constexpr int max_transient_repeats = 2;
// On siw, the kernel can pick a port that a TCP socket of this host has already.
// All of them fail once in a billion times on a host that has half of its ports in use.
constexpr int max_other_ports = 30;

} // namespace

Connector::Connector(SessionCore& session, std::string_view address, Done done, MakePrivateData make_private_data)
    : session_(&session), address_(address), done_(std::move(done)), make_private_data_(std::move(make_private_data)),
      options_(std::make_shared<Options>()), connection_(std::make_shared<Connection>(session.parts(), options_)) {}

template <class Step> void Connector::run_or_fail(Step&& step) noexcept {
    if (const Error error = failure_of(step)) fail(error);
}

void Connector::start(const Options& options) {
    session_->members().join(shared_from_this());
    run_or_fail([&] { look_up(options); });
}

void Connector::look_up(const Options& options) {
    session_->members().require_open_session();
    options_ = checked(options);
    if (session_->secret()) Secret::check(options);
    const HostAndPort name = parse_address(address_);
    require_argument(!name.host.empty(), "bad address: the host is missing; write host:port");
    require_argument(name.port != 0, "bad address: nothing listens on port 0");
    if (!options.source_address.empty()) source_ = Address::parse_source(options.source_address).unmapped();

    Loop& loop = *session_->loop();
    deadline_ = loop.now() + options_->timeout;
    timer_ = std::make_unique<Timer>(loop, [this] { run_or_fail([this] { on_timeout(); }); });
    if (const auto address = Address::numeric(name.host, name.port)) {
        start_connecting({*address});
        return;
    }
    timer_->start(options_->timeout);
    lookup_ = std::make_unique<Lookup>(loop, name, [this](const Error& error, const std::vector<Address>& addresses) {
        lookup_.reset();
        if (error) {
            fail(error);
        } else {
            run_or_fail([&] { start_connecting(addresses); });
        }
    });
}

void Connector::start_connecting(const std::vector<Address>& addresses) {
    std::vector<Address> peers;
    for (const Address& given : addresses) {
        const Address peer = given.unmapped().scoped_like(source_.value_or(Address()));
        if (!source_ || source_->family() == peer.family()) peers.push_back(peer);
    }
    require_argument(!peers.empty(), "source_address and the peer's address are not both IPv4 or both IPv6");

    RoutePlan plan = plan_routes(options_->transport, peers);
    routes_ = std::move(plan.routes);
    fallback_reason_ = std::move(plan.fallback_reason);
    try_next_route();
}

void Connector::try_next_route() {
    const Route& route = routes_[failures_.size()];
    // A route that never answers must leave time for the others.
    const auto time_left = deadline_ - session_->loop()->now();
    is_timer_at_deadline_ = failures_.size() + 1 == routes_.size();
    timer_->start(is_timer_at_deadline_ ? time_left : time_left / 2);
    connection_ = std::make_shared<Connection>(session_->parts(), options_);
    connection_->description().transport = route.transport;
    if (route.transport == fallback_transport()) connection_->description().fallback_reason = fallback_reason_;
    Callback<void()> prepared;
    if (make_private_data_ || session_->secret()) prepared = [self = shared_from_this()] { self->on_prepared(); };
    try {
        connection_->connect(
            session_->fabrics().get(route.transport), route.address, source_,
            [self = shared_from_this()](const Error& error) { self->on_opened(error); }, std::move(prepared));
    } catch (const Error& error) {
        fail_route(error);
    }
}

void Connector::on_prepared() {
    MakePrivateData make = std::move(make_private_data_); // it may destroy the session, which drops the callbacks
    const Endpoint unopened = Internals::endpoint(connection_);
    std::string data;
    const Error error = failure_of([&] {
        data = make ? make(Internals::key_source(unopened)) : options_->private_data;
        check_private_data(data, options_->protocol);
    });
    const bool is_over = !session_ || result_;
    if (is_over) return;
    make_private_data_ = std::move(make);
    if (error) {
        fail(error);
    } else if (session_->secret()) {
        run_or_fail([&] { send_challenge(std::move(data)); });
    } else {
        connection_->request(data);
    }
}

void Connector::send_challenge(std::string user_data) try {
    const Route& route = routes_[failures_.size()];
    const auto on_answer = [self = shared_from_this()] { self->run_or_fail([&] { self->on_challenge_answered(); }); };
    challenger_ = std::make_shared<Challenger>(*session_->loop(), session_->secret(), std::move(user_data), on_answer);
    challenger_->start(session_->fabrics().get(route.transport), route.address, source_, *options_);
} catch (const Error& error) {
    fail_route(error);
}

void Connector::on_challenge_answered() try {
    Description& description = connection_->description();
    const std::string proof = challenger_->make_own_proof(description);
    stop_challenger();
    description.had_reached_peer = true;
    description.sends_proof = true;
    connection_->request(proof);
} catch (const Error& error) {
    fail_route(error);
}

void Connector::stop_challenger() noexcept {
    if (const auto challenger = std::move(challenger_)) challenger->stop();
}

void Connector::fail_route(const Error& error) {
    stop_challenger();
    connection_->cancel(error);
    note_failure(error);
}

void Connector::on_opened(const Error& error) {
    stop_challenger();
    if (error) {
        run_or_fail([&] { note_failure(error); });
        return;
    }
    const bool has_fallen_back = connection_->description().transport == fallback_transport();
    if (has_fallen_back && options_->transport == Transport::automatic) ++session_->tally().fallbacks;
    finish({});
}

void Connector::on_timeout() {
    const std::string in_full = "timed out after " + describe_time(options_->timeout);
    if (lookup_) {
        fail({std::errc::timed_out, "the name lookup " + in_full});
        return;
    }
    Description& attempt = connection_->description();
    if (challenger_ && challenger_->has_reached_peer()) attempt.had_reached_peer = true;
    if (!is_timer_at_deadline_ && (attempt.had_reached_peer || connection_->has_reached_peer())) {
        // The listener is slow to decide. Another route would only ask it a second time.
        is_timer_at_deadline_ = true;
        timer_->start(deadline_ - session_->loop()->now());
        return;
    }
    fail_route({std::errc::timed_out, is_timer_at_deadline_ ? in_full : "timed out"});
}

/// Whether the listener has been asked, or the fault is ours: another way there would only hide it.
bool Connector::is_final(const Error& error) const {
    const Description& attempt = connection_->description();
    if (attempt.was_denied) return true;
    if (error == Errc::rejected) return !attempt.suggests_fallback;
    if (error == std::errc::timed_out) return attempt.had_reached_peer;
    return error == Errc::locked_memory || error == std::errc::protocol_not_supported ||
           error == std::errc::no_buffer_space || error == std::errc::operation_canceled;
}

/// How often the same route is worth another attempt after `error`.
int Connector::max_repeats(const Error& error) const {
    const bool kernel_chooses_port = !source_ || source_->port() == 0;
    if (error == std::errc::address_in_use && kernel_chooses_port) return max_other_ports;
    return error == std::errc::resource_unavailable_try_again ? max_transient_repeats : 0;
}

void Connector::note_failure(const Error& error) {
    if (repeats_ < max_repeats(error)) {
        ++repeats_;
        try_next_route();
        return;
    }
    repeats_ = 0;
    if (can_fall_back(options_->transport, routes_[failures_.size()].transport)) {
        fallback_reason_ = error.message();
    }
    const bool is_transient = error == std::errc::resource_unavailable_try_again;
    failures_.push_back(is_transient ? Error(std::errc::connection_refused, error.message()) : error);
    if (is_final(error) || failures_.size() == routes_.size()) {
        fail(describe_failures());
    } else {
        try_next_route();
    }
}

std::string Connector::describe_route(const Route& route) const {
    const std::string transport = std::string("on ") + to_string(route.transport);
    const bool is_as_written = route.address.to_string() == address_;
    return is_as_written ? transport : transport + " to " + route.address.host();
}

/// One sentence for the last failure, and one for all before it.
Error Connector::describe_failures() const {
    const std::size_t last = failures_.size() - 1;
    if (last == 0) return failures_.front();

    const auto describe = [this](std::size_t index) {
        return describe_route(routes_[index]) + ": " + failures_[index].message();
    };
    std::string text = "failed " + describe(last) + ". Before that, it failed " + describe(0);
    for (std::size_t index = 1; index < last; ++index) text += "; and " + describe(index);
    return {failures_.back().code(), text + "."};
}

void Connector::cancel_when_owned() {
    if (session_) session_->loop()->end_when_owned([self = shared_from_this()] { self->cancel(); });
}

void Connector::cancel() noexcept {
    if (!session_) return;
    fail(or_no_memory([] { return Error(std::errc::operation_canceled, "cancelled"); }));
}

void Connector::fail(const Error& error) noexcept {
    result_ = error;
    failure_of([&] { result_ = in_context("connect to " + (address_.empty() ? "\"\"" : printable(address_)), error); });
    stop(result_);
    session_->loop()->schedule(*this);
}

void Connector::stop(const Error& why) {
    timer_.reset();
    lookup_.reset();
    stop_challenger();
    connection_->cancel(why);
}

void Connector::run() noexcept {
    finish(result_);
}

void Connector::finish(const Error& error) {
    timer_.reset();
    if (error && error != std::errc::operation_canceled) ++session_->tally().connections_failed;
    std::exchange(session_, nullptr)->members().leave(*this);
    const std::shared_ptr<Connection> connection = std::move(connection_);
    const MakePrivateData make_private_data = std::move(make_private_data_);
    Done done = std::move(done_);
    if (done) connection->user_calls().guard([&] { done(error, Internals::endpoint(connection)); });
}

void Connector::abandon() noexcept {
    timer_.reset();
    lookup_.reset();
    stop_challenger();
    connection_.reset();
    session_ = nullptr;
}

void Connector::drop_callbacks() noexcept {
    const Done done = std::move(done_);
    const MakePrivateData make_private_data = std::move(make_private_data_);
}

} // namespace uvrdma::detail
