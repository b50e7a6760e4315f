#pragma once

#include "transport/memory.hpp"

#include <infiniband/verbs.h>

#include <mutex>
#include <optional>
#include <unordered_set>

namespace uvrdma::detail::verbs {

/// Memory that is registered with a device. It may outlive its domain, and end on any thread.
class MemoryRegion final : public Registration {
public:
    /// All that one domain has registered.
    struct Index {
        std::mutex mutex;
        std::unordered_set<MemoryRegion*> live;
        std::size_t locked_bytes = 0; ///< Of those.

        void revoke_all();
    };

    /// A peer that stalls can hold on to a kept registration. While one of these exists, that registration therefore
    /// counts as optional memory, and not as spare. They all belong to the loop's thread.
    class Claim {
    public:
        /// Returns null if the budget has no room for that.
        static std::optional<Claim> try_make(std::shared_ptr<MemoryRegion> region);
        Claim(Claim&&) noexcept = default;
        Claim& operator=(Claim&&) = delete;
        ~Claim();

    private:
        explicit Claim(std::shared_ptr<MemoryRegion> region) : region_(std::move(region)) {}

        std::shared_ptr<MemoryRegion> region_;
    };

    /// Takes `mr` only if it succeeds. `access` has the flags that were granted.
    MemoryRegion(std::shared_ptr<Index> index, ibv_mr* mr, std::uint64_t its_address, unsigned access, Need need);
    ~MemoryRegion() override;

    bool is_valid() const override { return mr_ != nullptr; }
    ibv_mr* get() const { return mr_; }
    std::size_t size() const { return memory_.size(); }
    bool takes_windows() const { return (access_ & IBV_ACCESS_MW_BIND) != 0; }
    /// What the device calls `bytes`, which must lie in it.
    std::uint64_t address_of(Bytes bytes) const {
        return address + static_cast<std::size_t>(bytes.data() - memory_.data());
    }

private:
    void revoke();

    std::shared_ptr<Index> index_;
    std::atomic<ibv_mr*> mr_;
    Bytes memory_;
    unsigned access_;
    Budget::Lease lease_; ///< Linux counts whole pages, for each registration anew.
    std::size_t claims_ = 0;
    ForkDetector fork_detector_;
};

} // namespace uvrdma::detail::verbs
