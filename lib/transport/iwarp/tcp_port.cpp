#include "transport/iwarp/tcp_port.hpp"

#include "base/errors.hpp"
#include "loop/system_errors.hpp"
#include "transport/iwarp/tcp_incoming.hpp"

#include <array>

namespace uvrdma::detail::iwarp {
namespace {

using namespace std::chrono_literals;

constexpr int accepts_per_turn = 64;
constexpr auto pause_time = 20ms;

bool is_lack_of_resources(int error) {
    return error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM;
}

} // namespace

TcpPort::TcpPort(Loop& loop, const PortSettings& settings, PortEvents& events)
    : loop_(loop), events_(events), address_(settings.address), timeout_(settings.options.timeout),
      traffic_class_(settings.options.traffic_class), pause_timer_(loop, [this] { resume_accepting(); }) {
    address_ = listen_on(address_);
}

Address TcpPort::listen_on(const Address& address) {
    Socket socket = Socket::listen(address);
    if (traffic_class_) socket.set_traffic_class(address.family(), *traffic_class_);
    const Address bound = socket.local_address();
    const std::string host = address.host();
    auto watcher = std::make_unique<Watcher>(loop_, socket.descriptor(),
                                             [this, host](int, int) { accept_clients(listening_sockets_.at(host)); });
    watcher->watch(UV_READABLE);
    listening_sockets_.emplace(host, ListeningSocket{std::move(socket), std::move(watcher)});
    return bound;
}

void TcpPort::move_to(const std::vector<Address>& addresses) {
    std::map<std::string, Address> wanted;
    for (const Address& address : addresses) wanted.emplace(address.host(), address);
    for (auto& [host, listening] : listening_sockets_) {
        // Closing the socket would reset the connections that wait in its queue.
        if (!wanted.contains(host)) accept_clients(listening);
    }
    std::erase_if(listening_sockets_, [&](const auto& entry) { return !wanted.contains(entry.first); });

    Error first_failure;
    for (const auto& [host, address] : wanted) {
        try {
            if (!listening_sockets_.contains(host)) listen_on(address);
        } catch (const Error& error) {
            if (!first_failure) first_failure = error;
        }
    }
    if (first_failure) throw Error(first_failure);
}

void TcpPort::accept_clients(ListeningSocket& listening) {
    if (!events_.has_room(true)) {
        pause_accepting();
        return;
    }
    for (int accepted = 0; accepted < accepts_per_turn; ++accepted) {
        if (!events_.has_room(false)) return;
        Socket socket;
        Address peer;
        const int error = listening.socket.accept(socket, peer);
        if (is_lack_of_resources(error)) {
            const bool is_first_time = !is_short_of_resources_;
            is_short_of_resources_ = true;
            if (is_first_time) events_.on_trouble(system_error(error, "accept"));
            pause_accepting();
            return;
        }
        if (error != 0) return;
        is_short_of_resources_ = false;
        Client& client = clients_.emplace_back(*this);
        client.place = std::prev(clients_.end());
        client.socket = std::move(socket);
        client.peer = peer;
        read_request(client);
    }
}

// New connections wait in the kernel's queue meanwhile.
void TcpPort::pause_accepting() {
    for (auto& [host, listening] : listening_sockets_) listening.watcher->watch(0);
    pause_timer_.start(pause_time);
}

void TcpPort::resume_accepting() {
    for (auto& [host, listening] : listening_sockets_) listening.watcher->watch(UV_READABLE);
}

void TcpPort::read_request(Client& client) try {
    std::array<std::byte, mpa_header_size + max_mpa_private_data + 1> room;
    const std::ptrdiff_t size = client.socket.receive({}, room);
    if (size <= 0 && size != -EAGAIN) throw Error(std::errc::connection_reset, "hung up before its MPA request");
    if (size > 0) client.received += as_string(Bytes(room).first(static_cast<std::size_t>(size)));

    Bytes rest = as_bytes(client.received);
    auto request = take_mpa_frame(MpaFrame::Kind::request, rest);
    if (!request) {
        if (!client.watcher) wait_for_request(client);
        return;
    }
    if (!rest.empty()) throw protocol_error("sent data before the MPA reply");

    announce(client, std::move(*request));
} catch (const Error& error) {
    drop(client, error);
} catch (const std::bad_alloc&) {
    drop(client, no_memory());
}

void TcpPort::wait_for_request(Client& client) {
    client.watcher = std::make_unique<Watcher>(loop_, client.socket.descriptor(),
                                               [this, &client](int, int) { read_request(client); });
    client.watcher->watch(UV_READABLE);
    events_.waiting_room().enter(client);
}

/// Hands the client to the port's owner. Throws an Error if it cannot be served.
void TcpPort::announce(Client& client, MpaFrame request) {
    client.watcher.reset();
    const bool wants_markers = request.markers;
    auto incoming = std::make_unique<TcpIncoming>(std::move(client.socket), client.peer, std::move(request));
    if (wants_markers) {
        incoming->reject({});
        throw Error(std::errc::not_supported, "the peer needs MPA markers, which uvrdma does not send");
    }
    clients_.erase(client.place);
    events_.on_incoming(std::move(incoming));
}

void TcpPort::drop(Client& client, const Error& why) {
    events_.on_client_lost(client.peer, why);
    clients_.erase(client.place);
}

void TcpPort::Client::on_sent_away(WaitingRoom::Cause cause) noexcept {
    const auto describe = [&] {
        const bool is_timeout = cause == WaitingRoom::Cause::timeout;
        const std::string when = is_timeout ? "within " + describe_time(port.timeout_) : "while others waited";
        return Error(std::errc::timed_out, "sent no MPA request " + when);
    };
    port.drop(*this, or_no_memory(describe));
}

} // namespace uvrdma::detail::iwarp
