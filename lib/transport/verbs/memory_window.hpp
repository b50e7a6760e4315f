#pragma once

#include "transport/verbs/device.hpp"

namespace uvrdma::detail::verbs {

/// A memory window of type 2. While it is bound, it is a key that reads one stretch of a registration, and works only
/// on the queue pair that has bound it. It must be destroyed before both of these.
class MemoryWindow {
public:
    MemoryWindow() = default;
    /// It is empty if the device has no windows, or none left.
    explicit MemoryWindow(const ProtectionDomain& domain) : window_(ibv_alloc_mw(domain.get(), IBV_MW_TYPE_2)) {}

    explicit operator bool() const { return window_ != nullptr; }
    /// The key of the next binding, or of the present one.
    std::uint32_t key() const { return ibv_inc_rkey(window_->rkey); }
    /// Returns the request that binds it to `bytes`.
    ibv_send_wr make_binding(const MemoryRegion& region, Bytes bytes) const;
    /// Notes that its key has been invalidated, so that it can be bound again under another one.
    void note_invalidated() { window_->rkey = key(); }

private:
    struct Deallocate {
        void operator()(ibv_mw* window) const { ibv_dealloc_mw(window); }
    };

    std::unique_ptr<ibv_mw, Deallocate> window_;
};

// Only the first call of these two makes a trial, with the settings of the link's `id`.

/// Sets and returns `has_windows` of the device's domain. No query would do: bnxt_re claims windows that it lacks,
/// irdma has some that it does not claim, and mana makes some that it cannot bind.
bool find_out_about_windows(Device& device, rdma_cm_id& id);
/// Whether a window opens no more than it is bound to. On rxe, it opens all of the registration. Ask only if that
/// matters, because a driver may log the read that the trial has it refuse.
bool are_windows_exact(Device& device, rdma_cm_id& id);

} // namespace uvrdma::detail::verbs
