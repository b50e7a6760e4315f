#include "transport/verbs/protection_domain.hpp"

#include "loop/system_errors.hpp"
#include "transport/random_address.hpp"
#include "transport/spare_memory.hpp"
#include "transport/verbs/device_faults.hpp"
#include "transport/verbs/locked_memory.hpp"
#include "transport/verbs/process.hpp"

#include <atomic>
#include <cerrno>
#include <optional>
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
    Entry(std::shared_ptr<Entries> entries, ibv_mr* mr, std::uint64_t its_address, Bytes memory, Need need)
        : entries_(std::move(entries)), mr_(mr), share_(std::in_place, memory, need) {
        address = its_address;
        rkey = mr->rkey;
        lkey = mr->lkey;
        const std::lock_guard lock(entries_->mutex);
        entries_->live.insert(this);
    }

    ~Entry() override {
        const std::lock_guard lock(entries_->mutex);
        // After a fork, both processes have the same registration, and the parent's peers may still need it.
        if (entries_->live.erase(this) != 0 && !fork_detector_.has_forked()) revoke();
    }

    bool is_valid() const override { return mr_ != nullptr; }

    std::size_t locked_bytes() const { return share_->size(); }

    void revoke() {
        ibv_dereg_mr(mr_.exchange(nullptr));
        share_.reset();
    }

private:
    std::shared_ptr<Entries> entries_;
    std::atomic<ibv_mr*> mr_;
    std::optional<LockedShare> share_;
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
    if (need == Need::optional && !LockedShare::allows_optional(memory.size())) return nullptr;
    const unsigned access = access_flags(rights, has_atomics);
    const std::uint64_t address = choose_address(memory, rights);
    const auto try_to_register = [&] {
        errno = 0;
        return ibv_reg_mr_iova2(pd_, const_cast<std::byte*>(memory.data()), memory.size(), address, access);
    };
    ibv_mr* mr = try_to_register();
    if (!mr && need == Need::optional) return nullptr;
    if (!mr) {
        // This is tried whatever errno is, since drivers differ in how they say that the limit is reached.
        SpareMemory::make_all_give_way();
        mr = try_to_register();
    }
    if (!mr) throw registration_error(errno, memory);
    keep_across_fork(pd_, memory.data(), memory.size());
    try {
        return std::make_unique<Entry>(entries_, mr, address, memory, need);
    } catch (const std::bad_alloc&) {
        ibv_dereg_mr(mr);
        throw;
    }
}

void ProtectionDomain::add_locked_memory(LockedMemory& total) const {
    const std::lock_guard lock(entries_->mutex);
    total.registrations += entries_->live.size();
    for (const Entry* entry : entries_->live) total.bytes += entry->locked_bytes();
}

void ProtectionDomain::revoke_all() {
    const std::lock_guard lock(entries_->mutex);
    for (Entry* entry : std::exchange(entries_->live, {})) entry->revoke();
}

} // namespace uvrdma::detail::verbs
