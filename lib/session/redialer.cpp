#include "session/redialer.hpp"

#include "loop/random_bytes.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

constexpr std::chrono::milliseconds first_redial_wait{200};
constexpr std::chrono::milliseconds last_redial_wait{2000};
/// A connection that ends sooner counts as a failure, or a server that hangs up at once would be called in a storm.
constexpr std::chrono::milliseconds shortest_good_connection{1000};

/// Whether a server that is down or out of reach explains it, so that waiting may well cure it.
bool is_outage(const Error& error) {
    constexpr std::array causes{std::errc::connection_refused, std::errc::connection_reset,    std::errc::timed_out,
                                std::errc::host_unreachable,   std::errc::network_unreachable, std::errc::network_down};
    return std::ranges::any_of(causes, [&](std::errc cause) { return error == cause; });
}

} // namespace

Redialer::Redialer(SessionCore& session, std::string_view address, OnEndpoint on_endpoint, Options options)
    : session_(&session), address_(address), options_(std::move(options)),
      on_endpoint_(std::make_shared<OnEndpoint>(std::move(on_endpoint))), dice_(random_number<std::uint32_t>()),
      longest_wait_(first_redial_wait) {}

void Redialer::start() try {
    require_argument(static_cast<bool>(*on_endpoint_), "the callback is empty");
    [[maybe_unused]] const Destination checked_now(*session_, address_, options_);
    timer_ = std::make_unique<Timer>(*session_->loop(), [this] { dial(); });
    session_->members().join(shared_from_this());
    timer_->start({});
} catch (const Error& error) {
    throw in_context("keep connected to " + (address_.empty() ? "\"\"" : printable(address_)), error);
}

void Redialer::dial() {
    auto done = [self = weak_from_this()](const Error& error, const Endpoint& server) {
        if (const auto alive = self.lock()) alive->on_dialled(error, server);
    };
    const auto connector =
        std::make_shared<Connector>(*session_, address_, std::move(done), Connector::MakePrivateData());
    connector->start(options_);
    connector_ = connector;
}

void Redialer::on_dialled(const Error& error, const Endpoint& server) {
    if (!session_) return;
    if (error) {
        dial_later();
        report(error);
        return;
    }
    last_failure_ = {};
    connected_at_ = session_->loop()->now();
    if (server.is_open()) {
        Internals::connection(server).user_calls().set_end_watcher(weak_from_this());
    } else {
        dial_later(); // it has found no memory for its first frame
    }
    const auto on_endpoint = on_endpoint_;
    (*on_endpoint)(server);
}

void Redialer::on_link_gone() noexcept {
    if (!session_) return;
    if (session_->loop()->now() - connected_at_ >= shortest_good_connection) longest_wait_ = first_redial_wait;
    dial_later();
}

/// The wait is partly random, so that the clients of a server that has failed do not all come back at once.
void Redialer::dial_later() noexcept {
    std::uniform_int_distribution waits(longest_wait_.count() / 4, longest_wait_.count());
    timer_->start(std::chrono::milliseconds(waits(dice_)));
    longest_wait_ = std::min(2 * longest_wait_, last_redial_wait);
}

/// No callback hears of a failure, so the log does, once for each cause in a row.
void Redialer::report(const Error& failure) noexcept {
    if (std::exchange(last_failure_, failure.code()) == failure.code()) return;
    const auto describe = [&] { return in_context("keep_connected will try again", failure); };
    session_->loop()->log(or_no_memory(describe), is_outage(failure) ? Urgency::routine : Urgency::urgent);
}

void Redialer::cancel_when_owned() {
    if (session_) session_->loop()->end_when_owned([self = shared_from_this()] { self->close(); });
}

void Redialer::close() noexcept {
    if (!session_) return;
    const auto self = shared_from_this();
    timer_.reset();
    std::exchange(session_, nullptr)->members().leave(*this);
    if (const auto connector = connector_.lock()) connector->cancel();
    drop_callbacks();
}

void Redialer::abandon() noexcept {
    timer_.reset();
    session_ = nullptr;
}

void Redialer::drop_callbacks() noexcept {
    const auto on_endpoint = std::move(on_endpoint_);
}

} // namespace uvrdma::detail
