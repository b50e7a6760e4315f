#pragma once

#include <uvrdma/endpoint.hpp>
#include <uvrdma/remote_key.hpp>

#include <memory>

namespace uvrdma {

namespace detail {
class KnownRange;
} // namespace detail

/// Keeps memory open to the reads and writes of a session's peers. `Session::expose` makes it. It does not own the
/// memory.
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
    /// Your own operations on the memory go on. Linux's Soft-iWARP driver, siw, has a fault here: it finishes a read
    /// that is under way.
    ~Region();

    /// The key that lets `peer` reach the memory. It also works for the session's other peers on the same device.
    /// Throws `Error` if `peer` is closed or of another session, or if its device cannot register the memory.
    RemoteKey key(const Endpoint& peer) const;

private:
    friend struct detail::Internals;
    std::unique_ptr<detail::KnownRange> range_;
};

} // namespace uvrdma
