#pragma once

#include "base/budget.hpp"
#include "base/bytes.hpp"

#include <memory>

namespace uvrdma::detail {

/// In every domain, the address in a key has the same offset in a page of this size as the real one.
constexpr std::uint64_t smallest_page_size = 4 * kibibyte;

/// Who may do what with registered memory. This side may always read it.
struct Rights {
    bool local_write = false;
    bool remote_read = false;
    bool remote_write = false;
    // These two are wishes, which a domain may ignore.
    bool takes_windows = false; ///< A link may open parts of it to its own peer.
    bool any_order = false;     ///< Nobody looks at it before a completion, so transfers may overtake each other.
};

/// All regions of the process, whether or not they have a key yet.
struct ExposedMemory {
    static inline std::atomic<std::size_t> bytes;
    static inline std::atomic<std::size_t> bytes_in_pages; ///< What a device would lock for them.
};

/// Memory that a domain can reach. When the destructor returns, the domain has let go of it.
class Registration {
public:
    virtual ~Registration() = default;

    /// False once the domain is gone, or the peer has invalidated the key.
    virtual bool is_valid() const = 0;
    /// Notes that the peer of the link with this `LinkFacts::serial` is given the key.
    virtual void issue_to(std::uint64_t /*serial*/) {}

    /// What peers and local requests call the first byte. It need not be the real address.
    std::uint64_t address = 0;
    std::uint32_t rkey = 0;
    std::uint32_t lkey = 0;
};

using RegistrationPtr = std::unique_ptr<Registration>;

/// What is registered with RDMA devices.
struct LockedMemory {
    std::size_t bytes = 0;
    std::size_t registrations = 0;
};

/// Where keys are valid: one session on one device.
class Domain {
public:
    /// Throws an Error if essential memory cannot be registered; for any other, returns null.
    virtual RegistrationPtr register_memory(Bytes memory, Rights rights, Need need) = 0;

protected:
    ~Domain() = default;
};

/// A peer that is to be given a key.
struct KeyHolder {
    Domain& domain;
    std::uint64_t serial; ///< That of its link, which need not exist yet.
};

} // namespace uvrdma::detail
