#pragma once

#include "net/udp.hpp"
#include "transport/group_link.hpp"

namespace uvrdma::detail::iwarp {

/// iWARP has no multicast, so the software transport's groups are plain UDP: one message is one datagram.
class UdpGroup final : public GroupLink {
public:
    /// Throws an Error.
    UdpGroup(Loop& loop, const GroupSettings& settings, GroupEvents& events);

    /// What one Ethernet frame holds, behind IPv6 and UDP.
    std::size_t max_size() const override { return 1452; }
    bool try_send(Bytes message) override;
    bool is_drained() const override { return true; }

private:
    Address group_;
    UdpSocket in_;
    UdpSocket out_; ///< Its own port tells this member from the host's others.
    Timer retry_;
};

} // namespace uvrdma::detail::iwarp
