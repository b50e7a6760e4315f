#include "transport/verbs/protection_domain.hpp"

#include "loop/process_memory.hpp"
#include "loop/system_errors.hpp"
#include "transport/random_address.hpp"
#include "transport/verbs/device_faults.hpp"
#include "transport/verbs/locked_memory.hpp"
#include "transport/verbs/process.hpp"

#include <cerrno>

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

unsigned wished_flags(Rights rights) {
    unsigned wishes = 0;
    if (rights.takes_windows) wishes |= IBV_ACCESS_MW_BIND;
    if (rights.any_order) wishes |= IBV_ACCESS_RELAXED_ORDERING;
    return wishes;
}

} // namespace

ProtectionDomain::ProtectionDomain(ibv_context* context) : pd_(ibv_alloc_pd(context)) {
    if (!pd_) throw device_error(errno, "ibv_alloc_pd");
}

ProtectionDomain::~ProtectionDomain() {
    revoke_all();
    ibv_dealloc_pd(pd_);
}

// A device's rkeys follow each other, so it is the address that makes a key hard to guess. Other memory keeps its real
// one, because hfi1 wants that in local requests, and other drivers want the one that was registered. A window would
// tell its peer the real one.
std::uint64_t ProtectionDomain::choose_address(Bytes memory, Rights rights) const {
    const bool is_open_to_peers = rights.remote_read || rights.remote_write || rights.takes_windows;
    if (is_open_to_peers && !needs_real_addresses) return random_address_for(memory.data(), huge_page_size);
    return reinterpret_cast<std::uintptr_t>(memory.data());
}

RegistrationPtr ProtectionDomain::register_memory(Bytes memory, Rights rights, Need need) {
    Budget& budget = locked_memory();
    const std::size_t size = in_whole_pages(memory);
    // The kernel decides on essential memory, since the budget may be out of date.
    if (!is_essential(need) && size > budget.room_for(need)) return nullptr;
    if (has_windows != true) rights.takes_windows = false;
    const unsigned needed_access = access_flags(rights, has_atomics);
    const unsigned wished_access = needed_access | wished_flags(rights);
    const std::uint64_t address = choose_address(memory, rights);
    unsigned access = 0;
    const auto try_with = [&](unsigned flags) {
        errno = 0;
        access = flags;
        return ibv_reg_mr_iova2(pd_, const_cast<std::byte*>(memory.data()), memory.size(), address, access);
    };
    // Some drivers refuse a flag that they should ignore, and Linux wants the memory behind a window to be writable.
    const auto try_to_register = [&] {
        ibv_mr* made = try_with(wished_access);
        return made || wished_access == needed_access ? made : try_with(needed_access);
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
    keep_across_fork(pd_, memory.data(), memory.size());
    try {
        return std::make_unique<MemoryRegion>(index_, mr, address, access, need);
    } catch (const std::bad_alloc&) {
        ibv_dereg_mr(mr);
        throw;
    }
}

void ProtectionDomain::add_locked_memory(LockedMemory& total) const {
    const std::lock_guard lock(index_->mutex);
    total.registrations += index_->live.size();
    total.bytes += index_->locked_bytes;
}

} // namespace uvrdma::detail::verbs
