#pragma once

#include "transport/verbs/memory_region.hpp"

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
    /// Whether it grants the wish for memory windows. It does not until that has been found out.
    std::optional<bool> has_windows;

    /// The result is a MemoryRegion.
    RegistrationPtr register_memory(Bytes memory, Rights rights, Need need) override;
    void add_locked_memory(LockedMemory& total) const;
    /// Deregisters everything.
    void revoke_all() { index_->revoke_all(); }

private:
    std::uint64_t choose_address(Bytes memory, Rights rights) const;

    ibv_pd* pd_;
    std::shared_ptr<MemoryRegion::Index> index_ = std::make_shared<MemoryRegion::Index>();
};

} // namespace uvrdma::detail::verbs
