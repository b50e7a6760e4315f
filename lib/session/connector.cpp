#include "session/connector.hpp"

#include "base/errors.hpp"

namespace uvrdma::detail {

Connector::Connector(SessionCore& session, std::string_view address, Done done, MakePrivateData make_private_data)
    : session_(&session), address_(address), done_(std::move(done)), make_private_data_(std::move(make_private_data)),
      options_(std::make_shared<Options>()) {}

template <class Step> void Connector::run_or_fail(Step&& step) noexcept {
    if (const Error error = failure_of(step)) fail(error);
}

void Connector::start(const Options& options) {
    session_->members().join(shared_from_this());
    run_or_fail([&] { look_up(options); });
}

void Connector::look_up(const Options& options) {
    const Destination destination(*session_, address_, options);
    const HostAndPort& name = destination.name;
    options_ = destination.options;
    source_ = destination.source;

    Loop& loop = *session_->loop();
    deadline_ = loop.now() + options_->timeout;
    if (const auto address = Address::numeric(name.host, name.port)) {
        start_race({*address});
        return;
    }
    lookup_timer_ = std::make_unique<Timer>(loop, [this] {
        const Error timeout = explain_timeout(options_->timeout, session_->loop()->now() - deadline_);
        fail({timeout.code(), "the name lookup " + timeout.message()});
    });
    lookup_timer_->start(options_->timeout);
    lookup_ = std::make_unique<Lookup>(loop, name, [this](const Error& error, const std::vector<Address>& addresses) {
        stop();
        if (error) {
            fail(error);
        } else {
            run_or_fail([&] { start_race(addresses); });
        }
    });
}

void Connector::start_race(const std::vector<Address>& addresses) {
    std::vector<Address> peers;
    for (const Address& given : addresses) {
        const Address peer = given.unmapped().scoped_like(source_.value_or(Address()));
        if (!source_ || source_->family() == peer.family()) peers.push_back(peer);
    }
    require_argument(!peers.empty(), "source_address and the peer's address are not both IPv4 or both IPv6");

    const Race::Settings settings{options_, address_, source_, deadline_, static_cast<bool>(make_private_data_)};
    race_ = std::make_unique<Race>(*session_, settings, peers, [this] { session_->loop()->schedule(*this); });
    race_->start();
}

void Connector::run() noexcept {
    if (race_) run_or_fail([this] { advance(); });
    if (!session_ || !failure_ || session_->loop()->is_inherited()) return;
    if (failure_ != std::errc::operation_canceled) ++session_->tally().connections_failed;
    std::shared_ptr<Connection> closed; // without memory for it, the endpoint is empty
    failure_of([&] {
        Terms terms{options_, Budget::Lease(session_->budget(), Need::essential), std::move(last_route_)};
        closed = Connection::closed(session_->parts(), std::move(terms), failure_);
    });
    finish(closed);
}

void Connector::advance() {
    Race::News news = race_->advance();
    if (news.progress == Handshake::Progress::needs_user_data) {
        // Only the race may own it, because the user may end that.
        const std::weak_ptr<Handshake> handshake = std::exchange(news.handshake, nullptr);
        make_user_data(handshake);
    } else if (news.progress == Handshake::Progress::has_agreed) {
        const std::shared_ptr<Connection> connection = std::exchange(news.handshake, nullptr)->open();
        const bool has_fallen_back = connection->description().transport == fallback_transport();
        if (has_fallen_back && options_->transport == Transport::automatic) ++session_->tally().fallbacks;
        stop();
        finish(connection);
    }
}

void Connector::make_user_data(const std::weak_ptr<Handshake>& handshake) {
    MakePrivateData make = std::move(make_private_data_); // it may destroy the session, which drops the callbacks
    std::string data;
    const Error error = failure_of([&] {
        data = make(Internals::key_source(handshake));
        check_private_data(data, options_->protocol);
    });
    if (!race_) return;
    make_private_data_ = std::move(make);
    if (error) throw Error(error);
    handshake.lock()->set_user_data(std::move(data));
    session_->loop()->schedule(*this);
}

void Connector::cancel_when_owned() {
    if (session_) session_->loop()->end_when_owned([self = shared_from_this()] { self->cancel(); });
}

void Connector::cancel() noexcept {
    if (!session_) return;
    fail(or_no_memory([] { return Error(std::errc::operation_canceled, "cancelled"); }));
}

void Connector::fail(const Error& error) noexcept {
    failure_ = error;
    failure_of(
        [&] { failure_ = in_context("connect to " + (address_.empty() ? "\"\"" : printable(address_)), error); });
    if (race_) last_route_ = race_->take_last_description();
    stop();
    session_->loop()->schedule(*this);
}

void Connector::stop() noexcept {
    lookup_timer_.reset();
    lookup_.reset();
    race_.reset();
}

void Connector::finish(const std::shared_ptr<Connection>& connection) noexcept {
    const std::shared_ptr<Loop> loop = session_->loop();
    std::exchange(session_, nullptr)->members().leave(*this);
    const MakePrivateData make_private_data = std::move(make_private_data_);
    Done done = std::move(done_);
    const auto call = [&] { done(failure_, Internals::endpoint(connection)); };
    if (connection) {
        connection->user_calls().guard(call);
    } else if (const Error escaped = failure_of(call)) {
        loop->log(escaped);
    }
}

void Connector::abandon() noexcept {
    stop();
    session_ = nullptr;
}

void Connector::drop_callbacks() noexcept {
    const Done done = std::move(done_);
    const MakePrivateData make_private_data = std::move(make_private_data_);
}

} // namespace uvrdma::detail
