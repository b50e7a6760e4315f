#pragma once

#include <uvrdma/advice.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <span>

namespace uvrdma {

/// What peers may do with exposed memory.
enum class Access : std::uint8_t {
    read = 1,       ///< Peers may read it.
    write = 2,      ///< Peers may write it.
    read_write = 3, ///< Peers may read it, write it and use atomics on it.
};

/// Names a range of a peer's memory. It is a plain value: copy it, send it, keep it.
class UVRDMA_API RemoteKey {
public:
    /// A key to nothing.
    RemoteKey() noexcept = default;
    /// A key from its parts, for a peer that does not use uvrdma and announces keys in a format of its own.
    RemoteKey(std::uint64_t address, std::uint32_t rkey, std::uint64_t size,
              Access access = Access::read_write) noexcept
        : address_(address), size_(size), rkey_(rkey), access_(access) {}

    /// Reads what `to_bytes` wrote. Throws `Error` for anything else.
    static RemoteKey from_bytes(std::span<const std::byte> bytes);
    /// The form in which to send the key to a peer. Every later release reads it.
    std::array<std::byte, 24> to_bytes() const noexcept;

    /// The key to `size` bytes, from `offset` on. Throws `Error` if they are not all within this key.
    /// It is for aiming an operation. To confine a peer to those bytes, expose them as a region of their own.
    RemoteKey slice(std::uint64_t offset, std::uint64_t size) const;

    /// The address that the owner's transport knows the first byte by. A uvrdma owner makes it up, except on siw.
    std::uint64_t address() const noexcept { return address_; }
    /// The number that the owner checks on each access. Verbs calls it the rkey, and iWARP the STag.
    std::uint32_t rkey() const noexcept { return rkey_; }
    /// The number of bytes.
    std::uint64_t size() const noexcept { return size_; }
    /// What the owner allows.
    Access access() const noexcept { return access_; }

    /// Whether all parts are equal.
    bool operator==(const RemoteKey&) const noexcept = default;

private:
    std::uint64_t address_ = 0;
    std::uint64_t size_ = 0;
    std::uint32_t rkey_ = 0;
    Access access_ = Access::read_write;
};

/// @cond
template <class...>
std::ostream& operator<<(std::ostream&, const RemoteKey&)
    UVRDMA_REFUSE("print the parts of a key: key.address(), key.rkey() and key.size()");
/// @endcond

} // namespace uvrdma
