#pragma once

#include "base/bytes.hpp"
#include "loop/handles.hpp"
#include "net/interfaces.hpp"

namespace uvrdma::detail {

/// A UDP socket for multicast. Its calls throw an Error.
class UdpSocket : public Handle<uv_udp_t, ssize_t, const uv_buf_t*, const sockaddr*, unsigned> {
public:
    /// `handler` gets what libuv's receive callback does.
    explicit UdpSocket(Loop& loop, Handler handler = {});

    /// Returns the interface through which the route to `group` leads.
    static NetworkInterface interface_towards(Loop& loop, const Address& group);

    /// Tells the network that this host wants the group's traffic.
    void join(const Address& group, const NetworkInterface& via);
    /// Joins, and receives the messages to the group's port.
    void listen(const Address& group, const NetworkInterface& via);

    void prepare_sending(const NetworkInterface& via, int hop_limit);
    /// Returns false if the socket has no room now.
    bool try_send(Bytes message, const Address& group);
};

} // namespace uvrdma::detail
