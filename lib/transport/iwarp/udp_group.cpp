#include "transport/iwarp/udp_group.hpp"

#include "loop/system_errors.hpp"

namespace uvrdma::detail::iwarp {
namespace {

UdpSocket::Handler make_receive_handler(GroupEvents& events) {
    return [&events](ssize_t size, const uv_buf_t* buffer, const sockaddr* sender, unsigned /*flags*/) {
        if (size == UV_ENOBUFS) return; // there was no memory to read into, and the datagram waits
        if (size < 0) {
            events.on_end(libuv_error(static_cast<int>(size), "receiving"));
            return;
        }
        if (!sender) return; // there was nothing to read
        events.on_datagram(as_bytes({buffer->base, static_cast<std::size_t>(size)}), Address(sender).to_string());
    };
}

} // namespace

UdpGroup::UdpGroup(Loop& loop, const GroupSettings& settings, GroupEvents& events)
    : group_(settings.group), receiving_socket_(loop, make_receive_handler(events)), sending_socket_(loop),
      retry_timer_(loop, [&events] { events.on_progress(); }) {
    sending_socket_.prepare_sending(settings.outgoing_interface, settings.options.hop_limit);
    if (!settings.options.send_only) receiving_socket_.listen(group_, settings.outgoing_interface);
    events.on_joined();
}

bool UdpGroup::try_send(Bytes message) {
    if (sending_socket_.try_send(message, group_)) return true;
    retry_timer_.start(std::chrono::milliseconds(1));
    return false;
}

} // namespace uvrdma::detail::iwarp
