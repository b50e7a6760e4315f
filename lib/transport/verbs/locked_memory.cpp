#include "transport/verbs/locked_memory.hpp"

#include "base/errors.hpp"
#include "loop/process_memory.hpp"
#include "transport/verbs/device_faults.hpp"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace uvrdma::detail::verbs {
namespace {

bool has_locking_capability() {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
    if (syscall(SYS_capget, &header, sets.data()) != 0) return false;
    return (sets[0].effective & (1U << CAP_IPC_LOCK)) != 0;
}

bool is_in_user_namespace() {
    constexpr ino_t initial_user_namespace = 0xeffffffd; // PROC_USER_INIT_INO
    struct stat own {};
    return stat("/proc/self/ns/user", &own) == 0 && own.st_ino != initial_user_namespace;
}

rlimit current_limit() {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    if (!has_locking_capability() || is_in_user_namespace()) getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit;
}

/// Returns what the process has locked now.
std::size_t count_under(const rlimit& limit) {
    return fit_to_kernels_limit(locked_memory(), limit.rlim_cur, "VmPin:");
}

std::string describe_limit(rlim_t limit) {
    return limit == RLIM_INFINITY ? "unlimited" : describe_size(limit);
}

/// A figure that covered only the next key would send the user to raise the limit again and again.
std::string describe_need_of_regions(std::size_t locked, std::size_t size) {
    const std::size_t unlocked = rest_of(ExposedMemory::bytes_in_pages, locked_memory().used(Need::exposed));
    const std::size_t mebibytes = (locked + std::max(size, unlocked) + mebibyte - 1) / mebibyte;
    return describe_size(mebibytes * mebibyte) + " needed, since the program has exposed " +
           describe_size(ExposedMemory::bytes);
}

/// Returns the error for a call that failed with `number`, if locking `size` more bytes would pass the limit.
Error limit_error(int number, std::size_t size, Need need, const char* bound) {
    if (number != ENOMEM && number != EPERM) return {};
    const rlimit limit = current_limit();
    const std::size_t locked = count_under(limit);
    if (limit.rlim_cur == RLIM_INFINITY || locked + size <= limit.rlim_cur) return {};
    const std::string needed =
        need == Need::exposed ? describe_need_of_regions(locked, size) : describe_size(locked + size) + " needed";
    const char* hint = has_locking_capability() ? " (in a user namespace, CAP_IPC_LOCK does not lift it)" : "";
    return {Errc::locked_memory, "locked-memory limit is " + describe_limit(limit.rlim_cur) + " (hard " +
                                     describe_limit(limit.rlim_max) + "), " + bound + needed +
                                     ": raise it in limits.conf or LimitMEMLOCK=" + hint};
}

Error provider_error(int number, const char* call, const char* scarce) {
    if (number == 0) return {std::errc::io_error, std::string(call) + ": the driver refused, and gave no cause"};
    if (number != ENOMEM) return device_error(number, call);
    return {std::errc::not_enough_memory,
            std::string(call) + ": the device has no " + scarce + " left, or the machine no memory"};
}

} // namespace

void recount_locked_memory() {
    count_under(current_limit());
}

Error registration_error(int number, Bytes memory, Need need) {
    if (Error over_limit = limit_error(number, in_whole_pages(memory), need, "")) return over_limit;
    if (number == EFAULT) {
        return {std::errc::bad_address,
                "the device cannot use this memory: it is read-only, or a writable file mapping"};
    }
    return provider_error(number, "ibv_reg_mr", "registrations");
}

Error queue_error(int number, const char* call, std::size_t ring_size) {
    if (Error over_limit = limit_error(number, ring_size, Need::essential, "up to ")) return over_limit;
    return provider_error(number, call, "queues");
}

} // namespace uvrdma::detail::verbs
