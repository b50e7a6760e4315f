#pragma once

#include "net/udp.hpp"
#include "transport/group_link.hpp"

namespace uvrdma::detail::iwarp {

/// iWARP has no multicast, so the software transport's groups are plain UDP: one message is one datagram.
class UdpGroup final : public GroupLink {
public:
    /// Throws an Error.
    UdpGroup(Loop& loop, const GroupSettings& settings, GroupEvents& events);

    /// This is what one Ethernet frame holds behind the headers of IPv6 and UDP.
    std::size_t max_size() const override { return 1452; }
    bool try_send(Bytes message) override;
    bool is_drained() const override { return true; }

private:
    Address group_;
    UdpSocket receiving_socket_;
    UdpSocket sending_socket_; ///< Its own port tells this member from the host's others.
    Timer retry_timer_;
};

} // namespace uvrdma::detail::iwarp
