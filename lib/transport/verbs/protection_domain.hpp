#pragma once

#include "transport/memory.hpp"

#include <infiniband/verbs.h>

#include <mutex>
#include <unordered_set>

namespace uvrdma::detail::verbs {

/// One session's protection domain on one device. Registrations may outlive it, and end on any thread.
class ProtectionDomain final : public Domain {
public:
    /// Throws an Error.
    explicit ProtectionDomain(ibv_context* context);
    ProtectionDomain(const ProtectionDomain&) = delete;
    ProtectionDomain& operator=(const ProtectionDomain&) = delete;
    ~ProtectionDomain();

    ibv_pd* get() const { return pd_; }
    /// Whether memory that peers may read and write also takes their atomics.
    bool has_atomics = false;
    /// Whether the device knows memory only by its real address, whatever address it is registered under.
    bool needs_real_addresses = false;

    RegistrationPtr register_memory(Bytes memory, Rights rights, Need need) override;
    void add_locked_memory(LockedMemory& total) const;
    /// Deregisters everything.
    void revoke_all();

private:
    class Entry;
    struct Entries {
        std::mutex mutex;
        std::unordered_set<Entry*> live;
        std::size_t locked_bytes = 0; ///< Of those.
    };

    std::uint64_t choose_address(Bytes memory, Rights rights) const;

    ibv_pd* pd_;
    std::shared_ptr<Entries> entries_ = std::make_shared<Entries>();
};

} // namespace uvrdma::detail::verbs
