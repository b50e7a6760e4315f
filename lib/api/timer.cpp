#include "session/session_core.hpp"
#include "session/user_timer.hpp"

#include <cassert>

namespace uvrdma {
namespace {

using namespace detail;

SessionTimer start_on(Loop& loop, std::shared_ptr<Connection> connection, std::chrono::milliseconds delay,
                      Completion& done) {
    assert(loop.is_on_thread() && "a timer belongs to its loop's thread");
    if (!done) throw Error(std::errc::invalid_argument, "start_timer needs a callback");
    loop.require_usable();
    if (loop.is_stopped()) return {};
    const auto timer = std::make_shared<UserTimer>(loop.shared_from_this(), std::move(connection), std::move(done));
    timer->start(delay);
    return Internals::timer(timer);
}

} // namespace

SessionTimer start_timer(Session& session, std::chrono::milliseconds delay, Completion done) {
    return start_on(*Internals::core(session).loop(), nullptr, delay, done);
}

SessionTimer start_timer(const Endpoint& endpoint, std::chrono::milliseconds delay, Completion done) {
    Connection& connection = Internals::connection(endpoint);
    return start_on(connection.loop(), connection.shared_from_this(), delay, done);
}

void SessionTimer::unref() const noexcept {
    if (const auto timer = timer_.lock()) timer->set_referenced(false);
}

void SessionTimer::ref() const noexcept {
    if (const auto timer = timer_.lock()) timer->set_referenced(true);
}

void SessionTimer::cancel() const noexcept {
    if (const auto timer = timer_.lock()) timer->close();
}

} // namespace uvrdma
