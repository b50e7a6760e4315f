#pragma once

#include "transport/verbs/cm.hpp"

#include <map>

namespace uvrdma::detail::verbs {

/// Finds out whether hosts answer RDMA at all, and remembers for a while those that do not.
///
/// On RoCE, a request to a host with no RDMA and a request that its listener is slow to accept look alike: nothing
/// comes back. A probe asks for a datagram service on port 0. No program hears of that, and the kernel of any host
/// with RDMA refuses it at once.
class HostProbes {
public:
    enum class Finding { unknown, answers, silent };

    /// The way to a host.
    struct Path {
        Address peer;
        std::optional<Address> source;
    };

    HostProbes(Loop& loop, std::shared_ptr<CmChannel> channel);
    ~HostProbes();

    Finding finding(const Path& path) const;
    /// Sends a probe now and at each `interval`, unless the host is being probed or the finding is known.
    void probe(const Path& path, std::chrono::milliseconds interval);
    /// Notes that the host has answered something other than a probe.
    void note_answer(const Path& path);
    /// Forgets everything, and lets go of the devices.
    void clear();

private:
    class Host;

    Loop& loop_;
    std::shared_ptr<CmChannel> channel_;
    std::map<std::string, std::unique_ptr<Host>> hosts_;
};

/// Returns the error for a host that was found to be silent.
Error silent_host_error();

} // namespace uvrdma::detail::verbs
