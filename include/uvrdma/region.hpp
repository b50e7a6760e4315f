#pragma once

#include <uvrdma/endpoint.hpp>
#include <uvrdma/listener.hpp>
#include <uvrdma/payload.hpp>
#include <uvrdma/remote_key.hpp>

#include <memory>

namespace uvrdma {

namespace detail {
class Handshake;
class KnownRange;
} // namespace detail

/// Stands for a connection that `Session::connect` is about to ask for, so that `Region::key` can make keys for its
/// private data. It lasts only for the call that is given it.
class KeySource {
public:
    KeySource(const KeySource&) = delete;
    KeySource& operator=(const KeySource&) = delete;

private:
    friend struct detail::Internals;
    explicit KeySource(std::weak_ptr<detail::Handshake> handshake) noexcept : handshake_(std::move(handshake)) {}
    std::weak_ptr<detail::Handshake> handshake_;
};

/// @cond
namespace detail {

/// The key of a temporary Region. Each way to keep or use it is refused.
template <class Unused = void> struct RevokedKey {
    constexpr RevokedKey() = default;
    RevokedKey(const RevokedKey&) UVRDMA_REFUSE(UVRDMA_ABOUT_TEMPORARY_REGIONS);
    operator RemoteKey() const UVRDMA_REFUSE(UVRDMA_ABOUT_TEMPORARY_REGIONS);
    operator Payload() const UVRDMA_REFUSE(UVRDMA_ABOUT_TEMPORARY_REGIONS);
    decltype(RemoteKey().to_bytes()) to_bytes() const UVRDMA_REFUSE(UVRDMA_ABOUT_TEMPORARY_REGIONS);
    RemoteKey slice(...) const UVRDMA_REFUSE(UVRDMA_ABOUT_TEMPORARY_REGIONS);
};

} // namespace detail
/// @endcond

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
    RemoteKey key(const Endpoint& peer) const&;
    /// The key for a client that has not been answered, to be put in the private data of `Request::accept`.
    /// That client then stays with this session, even if its listener has shares.
    /// Throws `Error` if the client has been answered or has gone, and for the causes above.
    RemoteKey key(const Request& client) const&;
    /// The key for the listener that `Session::connect` is about to ask. Throws `Error` for the causes above.
    RemoteKey key(const KeySource& listener) const&;

    /// @cond
    // This still shows whether the memory can be registered, but nothing can be done with its result.
    template <class Peer> const detail::RevokedKey<>& key(const Peer& peer) const&& {
        static constexpr detail::RevokedKey<> revoked;
        key(peer);
        return revoked;
    }
    template <class...> RemoteKey key(...) const& UVRDMA_REFUSE("a key is made for a peer: use key(endpoint)");
    /// @endcond

private:
    friend struct detail::Internals;
    std::unique_ptr<detail::KnownRange> range_;
};

} // namespace uvrdma
