#include "transport/iwarp/tcp_port.hpp"

#include "base/errors.hpp"
#include "loop/system_errors.hpp"
#include "transport/iwarp/tcp_incoming.hpp"

#include <array>

namespace uvrdma::detail::iwarp {
namespace {

using namespace std::chrono_literals;

constexpr int accepts_per_turn = 64;
constexpr auto rest_time = 20ms;

} // namespace

TcpPort::TcpPort(Loop& loop, const PortSettings& settings, PortEvents& events)
    : loop_(loop), events_(events), address_(settings.address), timeout_(settings.options.timeout),
      traffic_class_(settings.options.traffic_class), expiry_(loop, [this] { expire(); }),
      rest_(loop, [this] { listen_again(); }) {
    address_ = open_door(address_);
}

Address TcpPort::open_door(const Address& address) {
    Socket socket = Socket::listen(address);
    if (traffic_class_) socket.set_traffic_class(address.family(), *traffic_class_);
    const Address bound = socket.local_address();
    const std::string host = address.host();
    auto watcher = std::make_unique<Watcher>(loop_, socket.descriptor(),
                                             [this, host](int, int) { accept_callers(doors_.at(host)); });
    watcher->watch(UV_READABLE);
    doors_.emplace(host, Door{std::move(socket), std::move(watcher)});
    return bound;
}

void TcpPort::move_to(const std::vector<Address>& addresses) {
    std::map<std::string, Address> wanted;
    for (const Address& address : addresses) wanted.emplace(address.host(), address);
    for (auto& [host, door] : doors_) {
        if (!wanted.contains(host)) accept_callers(door); // closing would reset those that wait in its queue
    }
    std::erase_if(doors_, [&](const auto& door) { return !wanted.contains(door.first); });

    Error first_failure;
    for (const auto& [host, address] : wanted) {
        try {
            if (!doors_.contains(host)) open_door(address);
        } catch (const Error& error) {
            if (!first_failure) first_failure = error;
        }
    }
    if (first_failure) throw Error(first_failure);
}

void TcpPort::accept_callers(Door& door) {
    if (!make_room()) return rest();
    for (int accepted = 0; accepted < accepts_per_turn && events_.has_room(callers_.size(), false); ++accepted) {
        Caller caller;
        const int error = door.socket.accept(caller.socket, caller.peer);
        if (error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM) {
            if (!std::exchange(is_short_of_resources_, true)) events_.on_trouble(system_error(error, "accept"));
            return rest();
        }
        if (error != 0) return;
        is_short_of_resources_ = false;
        caller.began = loop_.now();
        hear(callers_.insert(callers_.end(), std::move(caller)));
    }
}

bool TcpPort::make_room() {
    if (events_.has_room(callers_.size(), true)) return true;
    if (callers_.empty() || loop_.now() - callers_.front().began < stalled_handshake_age) return false;
    drop_unless_heard({std::errc::timed_out, "sent no MPA request while others waited"});
    return events_.has_room(callers_.size(), false);
}

// New connections wait in the kernel's queue meanwhile.
void TcpPort::rest() {
    for (auto& door : doors_) door.second.watcher->watch(0);
    rest_.start(rest_time);
}

void TcpPort::listen_again() {
    for (auto& door : doors_) door.second.watcher->watch(UV_READABLE);
}

void TcpPort::hear(CallerRef caller) try {
    std::array<std::byte, mpa_header_size + max_mpa_private_data + 1> room;
    const std::ptrdiff_t size = caller->socket.receive({}, room);
    if (size <= 0 && size != -EAGAIN) throw Error(std::errc::connection_reset, "hung up before its MPA request");
    if (size > 0) caller->received += as_string(Bytes(room).first(static_cast<std::size_t>(size)));

    Bytes rest = as_bytes(caller->received);
    auto request = take_mpa_frame(MpaFrame::Kind::request, rest);
    if (!request) {
        if (caller->watcher) return;
        caller->watcher =
            std::make_unique<Watcher>(loop_, caller->socket.descriptor(), [this, caller](int, int) { hear(caller); });
        caller->watcher->watch(UV_READABLE);
        if (!expiry_.is_running()) expiry_.start(timeout_);
        return;
    }
    if (!rest.empty()) throw protocol_error("sent data before the MPA reply");

    caller->watcher.reset();
    const bool wants_markers = request->markers;
    auto incoming = std::make_unique<TcpIncoming>(std::move(caller->socket), caller->peer, std::move(*request));
    if (wants_markers) {
        incoming->reject({});
        throw Error(std::errc::not_supported, "the peer needs MPA markers, which uvrdma does not send");
    }
    callers_.erase(caller);
    events_.on_incoming(std::move(incoming));
} catch (const Error& error) {
    drop(caller, error);
} catch (const std::bad_alloc&) {
    drop(caller, no_memory());
}

/// Ends the wait for the oldest caller. If this loop was the slow one, its request is there by now.
void TcpPort::drop_unless_heard(const Error& why) {
    const std::size_t waiting = callers_.size();
    hear(callers_.begin());
    if (callers_.size() == waiting) drop(callers_.begin(), why);
}

void TcpPort::drop(CallerRef caller, const Error& why) {
    events_.on_trouble(or_no_memory([&] { return in_context("client " + caller->peer.to_string(), why); }));
    callers_.erase(caller);
}

void TcpPort::expire() {
    while (!callers_.empty()) {
        const auto time_left = callers_.front().began + timeout_ - loop_.now();
        if (time_left > 0ms) return expiry_.start(time_left);
        drop_unless_heard({std::errc::timed_out, "sent no MPA request within " + describe_time(timeout_)});
    }
}

} // namespace uvrdma::detail::iwarp
