#pragma once

#include "wire.hpp"

#include <functional>

namespace rsocket {

/// Carries messages on an endpoint, in the form that its kind of network has. On InfiniBand and RoCE, a message is the
/// immediate data of a write. iWARP has none, so there it is a SEND behind the write, in the host's byte order.
class Channel {
public:
    Channel() = default;
    explicit Channel(const uvrdma::Endpoint& endpoint);

    const uvrdma::Endpoint& endpoint() const { return endpoint_; }

    /// Gives `heard` each message, or an error for anything else that arrives.
    void recv(const std::function<void(const uvrdma::Error&, const Message&)>& heard) const;
    void send(const Message& message) const;
    /// Writes a copy of `bytes` to `place`. The peer gets `message` once they are there.
    void write(const uvrdma::RemoteKey& place, std::span<const std::byte> bytes, const Message& message,
               uvrdma::Completion done = {}) const;

private:
    uvrdma::Endpoint endpoint_;
    bool has_immediates_ = false;
};

} // namespace rsocket
