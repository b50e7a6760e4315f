#include "transport/verbs/protection_domain.hpp"

#include "loop/process_memory.hpp"
#include "loop/system_errors.hpp"
#include "transport/random_address.hpp"
#include "transport/verbs/device_faults.hpp"
#include "transport/verbs/locked_memory.hpp"
#include "transport/verbs/process.hpp"

#include <atomic>
#include <cerrno>
#include <utility>

namespace uvrdma::detail::verbs {
namespace {

// A device can use huge pages only if the address that it is given keeps the offset in them.
constexpr std::uint64_t huge_page_size = 2 * mebibyte;

unsigned access_flags(Rights rights, bool has_atomics) {
    unsigned access = 0;
    if (rights.local_write || rights.remote_write) access |= IBV_ACCESS_LOCAL_WRITE;
    if (rights.remote_write) access |= IBV_ACCESS_REMOTE_WRITE;
    if (rights.remote_read) access |= IBV_ACCESS_REMOTE_READ;
    if (rights.remote_read && rights.remote_write && has_atomics) access |= IBV_ACCESS_REMOTE_ATOMIC;
    return access;
}

} // namespace

class ProtectionDomain::Entry final : public Registration {
public:
    Entry(std::shared_ptr<Entries> entries, ibv_mr* mr, std::uint64_t its_address, Budget::Lease lease)
        : entries_(std::move(entries)), mr_(mr), lease_(std::move(lease)) {
        address = its_address;
        rkey = mr->rkey;
        lkey = mr->lkey;
        const std::lock_guard lock(entries_->mutex);
        entries_->live.insert(this);
        entries_->locked_bytes += lease_.size();
    }

    ~Entry() override {
        const std::lock_guard lock(entries_->mutex);
        if (entries_->live.erase(this) == 0) return;
        entries_->locked_bytes -= lease_.size();
        // After a fork, both processes have the same registration, and the parent's peers may still need it.
        if (!fork_detector_.has_forked()) revoke();
    }

    bool is_valid() const override { return mr_ != nullptr; }

    void revoke() {
        ibv_dereg_mr(mr_.exchange(nullptr));
        lease_.resize(0);
    }

private:
    std::shared_ptr<Entries> entries_;
    std::atomic<ibv_mr*> mr_;
    Budget::Lease lease_; ///< Linux counts whole pages, for each registration anew.
    ForkDetector fork_detector_;
};

ProtectionDomain::ProtectionDomain(ibv_context* context) : pd_(ibv_alloc_pd(context)) {
    if (!pd_) throw device_error(errno, "ibv_alloc_pd");
}

ProtectionDomain::~ProtectionDomain() {
    revoke_all();
    ibv_dealloc_pd(pd_);
}

// A device's rkeys follow each other, so it is the address that makes a key hard to guess. Other memory keeps its real
// one, because hfi1 wants that in local requests, and other drivers want the one that was registered.
std::uint64_t ProtectionDomain::choose_address(Bytes memory, Rights rights) const {
    const bool is_open_to_peers = rights.remote_read || rights.remote_write;
    if (is_open_to_peers && !needs_real_addresses) return random_address_for(memory.data(), huge_page_size);
    return reinterpret_cast<std::uintptr_t>(memory.data());
}

RegistrationPtr ProtectionDomain::register_memory(Bytes memory, Rights rights, Need need) {
    Budget& budget = locked_memory();
    const std::size_t size = in_whole_pages(memory);
    // The kernel decides on essential memory, since the budget may be out of date.
    if (!is_essential(need) && size > budget.room_for(need)) return nullptr;
    const unsigned access = access_flags(rights, has_atomics);
    const std::uint64_t address = choose_address(memory, rights);
    const auto try_to_register = [&] {
        errno = 0;
        return ibv_reg_mr_iova2(pd_, const_cast<std::byte*>(memory.data()), memory.size(), address, access);
    };
    ibv_mr* mr = try_to_register();
    // This does not go by errno, since drivers differ in how they say that the limit is reached.
    const bool may_lack_room =
        is_essential(need) || (need == Need::optional && size > budget.room_for(Need::essential));
    if (!mr && may_lack_room) {
        budget.make_room();
        mr = try_to_register();
    }
    if (!mr && !is_essential(need)) return nullptr;
    if (!mr) throw registration_error(errno, memory, need);
    Budget::Lease lease(budget, need);
    lease.resize(size);
    keep_across_fork(pd_, memory.data(), memory.size());
    try {
        return std::make_unique<Entry>(entries_, mr, address, std::move(lease));
    } catch (const std::bad_alloc&) {
        ibv_dereg_mr(mr);
        throw;
    }
}

void ProtectionDomain::add_locked_memory(LockedMemory& total) const {
    const std::lock_guard lock(entries_->mutex);
    total.registrations += entries_->live.size();
    total.bytes += entries_->locked_bytes;
}

void ProtectionDomain::revoke_all() {
    const std::lock_guard lock(entries_->mutex);
    for (Entry* entry : std::exchange(entries_->live, {})) entry->revoke();
    entries_->locked_bytes = 0;
}

} // namespace uvrdma::detail::verbs
