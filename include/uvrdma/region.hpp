#pragma once

#include <uvrdma/endpoint.hpp>
#include <uvrdma/remote_key.hpp>

#include <memory>

namespace uvrdma {

namespace detail {
class KnownRange;
} // namespace detail

/// Keeps memory exposed to a session's peers. Made by `Session::expose`; it does not own the memory.
/// Use and destroy it on the loop's thread. It may outlive its session.
class UVRDMA_API Region {
public:
    /// A region that exposes nothing.
    Region() noexcept;
    /// Takes over the exposure. Its keys stay valid.
    Region(Region&& other) noexcept;
    /// Revokes its own keys, and takes over the exposure of `other`.
    Region& operator=(Region&& other) noexcept;
    /// Revokes every key. Once this returns, no peer touches the memory, and one that tries is disconnected.
    /// Your own operations on the memory go on.
    ~Region();

    /// The key that lets `peer` reach the memory. Throws `Error` if `peer` is closed or of another session,
    /// or if the memory cannot be registered with its device.
    RemoteKey key(const Endpoint& peer) const;

private:
    friend struct detail::Internals;
    std::unique_ptr<detail::KnownRange> range_;
};

} // namespace uvrdma
