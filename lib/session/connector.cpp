#include "session/connector.hpp"

#include "base/errors.hpp"
#include "session/options_check.hpp"
#include "transport/choice.hpp"

namespace uvrdma::detail {
namespace {

constexpr int max_repeats = 2;

} // namespace

Connector::Connector(SessionCore& session, std::string_view address, Done done)
    : session_(&session), address_(address), done_(std::move(done)), options_(std::make_shared<Options>()),
      connection_(std::make_shared<Connection>(session, options_)) {}

template <class Step> void Connector::run_or_fail(Step&& step) noexcept {
    if (const Error error = failure_of(step)) fail(error);
}

void Connector::start(const Options& options) {
    session_->join(shared_from_this());
    run_or_fail([&] { look_up(options); });
}

void Connector::look_up(const Options& options) {
    if (session_->is_closing()) throw Error(Errc::closed, "the session is closed");
    options_ = checked(options);
    const HostAndPort name = parse_address(address_);
    if (name.host.empty())
        throw Error(std::errc::invalid_argument, "bad address: the host is missing; write host:port");
    if (name.port == 0) throw Error(std::errc::invalid_argument, "bad address: nothing listens on port 0");
    if (!options.source_address.empty()) source_ = Address::parse_source(options.source_address).unmapped();

    Loop& loop = *session_->loop();
    deadline_ = loop.now() + options_->timeout;
    timer_ = std::make_unique<Timer>(loop, [this] { run_or_fail([this] { on_timeout(); }); });
    if (const auto address = Address::numeric(name.host, name.port)) return plan({*address});
    timer_->start(options_->timeout);
    lookup_ = std::make_unique<Lookup>(loop, name, [this](const Error& error, const std::vector<Address>& addresses) {
        lookup_.reset();
        if (error) return fail(error);
        run_or_fail([&] { plan(addresses); });
    });
}

void Connector::plan(const std::vector<Address>& addresses) {
    const bool automatic = options_->transport == Transport::automatic;
    for (const Transport transport : {Transport::verbs, Transport::software}) {
        for (const Address& given : addresses) {
            const Address address = given.unmapped().scoped_like(source_.value_or(Address()));
            if (source_ && source_->family() != address.family()) continue;
            const bool is_optional = automatic && transport == Transport::verbs;
            const char* objection = is_optional ? why_not_verbs_to(address) : nullptr;
            if (objection) {
                fallback_reason_ = objection;
            } else if (automatic || transport == options_->transport) {
                candidates_.push_back({transport, address});
            }
        }
    }
    if (candidates_.empty()) {
        return fail(
            {std::errc::invalid_argument, "source_address and the peer's address are not both IPv4 or both IPv6"});
    }
    try_next();
}

void Connector::try_next() {
    const Candidate& candidate = candidates_[failures_.size()];
    // A candidate that never answers must leave time for the others.
    const auto time_left = deadline_ - session_->loop()->now();
    has_all_the_time_ = failures_.size() + 1 == candidates_.size();
    timer_->start(has_all_the_time_ ? time_left : time_left / 2);
    connection_ = std::make_shared<Connection>(*session_, options_);
    connection_->description().transport = candidate.transport;
    connection_->description().fallback_reason = candidate.transport == Transport::software ? fallback_reason_ : "";
    try {
        connection_->connect(session_->fabric(candidate.transport), candidate.address, source_,
                             [self = shared_from_this()](const Error& error) { self->on_opened(error); });
    } catch (const Error& error) {
        connection_->cancel(error);
        note_failure(error);
    }
}

void Connector::on_opened(const Error& error) {
    if (!error) return finish(error);
    run_or_fail([&] { note_failure(error); });
}

void Connector::on_timeout() {
    const std::string in_full = "timed out after " + describe_time(options_->timeout);
    if (lookup_) return fail({std::errc::timed_out, "the name lookup " + in_full});
    if (!has_all_the_time_ && connection_->has_reached_peer()) {
        // The listener is slow to decide. Another candidate would only ask it a second time.
        has_all_the_time_ = true;
        return timer_->start(deadline_ - session_->loop()->now());
    }
    const Error error(std::errc::timed_out, has_all_the_time_ ? in_full : "timed out");
    connection_->cancel(error);
    note_failure(error);
}

/// Whether the listener has been asked, or the fault is ours: another way there would only hide it.
bool Connector::is_final(const Error& error) const {
    const Connection::Description& attempt = connection_->description();
    if (error == Errc::rejected) return !attempt.suggests_software;
    if (error == std::errc::timed_out) return attempt.had_reached_peer;
    return error == Errc::locked_memory || error == std::errc::protocol_not_supported ||
           error == std::errc::no_buffer_space || error == std::errc::operation_canceled;
}

void Connector::note_failure(const Error& error) {
    const bool is_passing = error == std::errc::resource_unavailable_try_again;
    if (is_passing && repeats_++ < max_repeats) return try_next();
    repeats_ = 0;
    if (candidates_[failures_.size()].transport == Transport::verbs && options_->transport == Transport::automatic) {
        fallback_reason_ = error.message();
    }
    failures_.push_back(is_passing ? Error(std::errc::connection_refused, error.message()) : error);
    if (is_final(error) || failures_.size() == candidates_.size()) return fail(summary());
    try_next();
}

Error Connector::summary() const {
    if (failures_.size() == 1) return failures_.front();
    std::string text;
    for (std::size_t index = failures_.size(); index-- > 0;) {
        const Candidate& candidate = candidates_[index];
        const bool names_address = candidate.address.to_string() != address_;
        text += std::string(text.empty() ? "" : "; ") + to_string(candidate.transport) +
                (names_address ? " to " + candidate.address.host() : "") + ": " + failures_[index].message();
    }
    return {failures_.back().code(), text};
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
    connection_->cancel(why);
}

void Connector::run() noexcept {
    finish(result_);
}

void Connector::finish(const Error& error) {
    timer_.reset();
    std::exchange(session_, nullptr)->leave(*this);
    const std::shared_ptr<Connection> connection = std::move(connection_);
    Done done = std::move(done_);
    if (done) connection->guard([&] { done(error, Internals::endpoint(connection)); });
}

void Connector::abandon() noexcept {
    timer_.reset();
    lookup_.reset();
    connection_.reset();
    session_ = nullptr;
}

} // namespace uvrdma::detail
