#include "verbs/locked_memory.hpp"

#include "support/errors.hpp"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>

namespace uvrdma::detail::verbs {
namespace {

std::atomic<std::size_t> essential_bytes;
std::atomic<std::size_t> optional_bytes;

std::atomic<std::size_t>& total_of(Need need) {
    return need == Need::essential ? essential_bytes : optional_bytes;
}

std::size_t in_whole_pages(Bytes memory) {
    static const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(memory.data()) % page;
    return (offset + memory.size() + page - 1) / page * page;
}

bool may_ignore_limit() {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
    return syscall(SYS_capget, &header, sets.data()) == 0 && (sets[0].effective & 1U << CAP_IPC_LOCK) != 0;
}

rlimit current_limit() {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    static const bool is_exempt = may_ignore_limit();
    if (!is_exempt) getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit;
}

std::string describe_limit(rlim_t limit) {
    return limit == RLIM_INFINITY ? "unlimited" : describe_size(limit);
}

} // namespace

LockedShare::LockedShare(Bytes memory, Need need) : size_(in_whole_pages(memory)), need_(need) {
    total_of(need_) += size_;
}

LockedShare::~LockedShare() {
    total_of(need_) -= size_;
}

bool LockedShare::allows_optional(std::size_t size) {
    // Senders ask for every message, so the answer must not cost a system call. Limits hardly ever change.
    static const rlim_t limit = current_limit().rlim_cur;
    return essential_bytes + 2 * (optional_bytes + size) <= limit;
}

Error locking_error(int number, std::size_t size, const char* call) {
    const rlimit limit = current_limit();
    if ((number == ENOMEM || number == EPERM) && limit.rlim_cur != RLIM_INFINITY) {
        return {Errc::locked_memory, "locked-memory limit is " + describe_limit(limit.rlim_cur) + " (hard " +
                                         describe_limit(limit.rlim_max) + "), " +
                                         describe_size(essential_bytes + optional_bytes + size) +
                                         " needed: raise it in limits.conf or LimitMEMLOCK="};
    }
    if (number == EFAULT) {
        return {std::errc::bad_address,
                "the device cannot use this memory: it is read-only, or a writable file mapping"};
    }
    return system_error(number, call);
}

} // namespace uvrdma::detail::verbs
