#include "transport/verbs/locked_memory.hpp"

#include "base/errors.hpp"
#include "loop/descriptor.hpp"
#include "transport/verbs/device_faults.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <optional>

namespace uvrdma::detail::verbs {
namespace {

std::atomic<std::size_t> essential_bytes;
std::atomic<std::size_t> optional_bytes;
std::atomic<std::size_t> other_bytes;
std::atomic<rlim_t> known_limit;

std::atomic<std::size_t>& total_of(Need need) {
    return need == Need::essential ? essential_bytes : optional_bytes;
}

std::size_t in_whole_pages(Bytes memory) {
    static const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(memory.data()) % page;
    return (offset + memory.size() + page - 1) / page * page;
}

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

/// Returns what Linux counts against the limit. That is null without /proc, or without a descriptor to read it with.
std::optional<std::size_t> pinned_bytes() {
    std::array<char, 4096> status{};
    const Descriptor file(open("/proc/self/status", O_RDONLY | O_CLOEXEC));
    if (!file || read(file.get(), status.data(), status.size() - 1) < 0) return std::nullopt;
    constexpr const char* label = "VmPin:";
    const char* line = std::strstr(status.data(), label);
    if (!line) return std::nullopt;
    return std::strtoull(line + std::strlen(label), nullptr, 10) * kibibyte;
}

std::string describe_limit(rlim_t limit) {
    return limit == RLIM_INFINITY ? "unlimited" : describe_size(limit);
}

/// Returns the error for a call that failed with `number`, if locking `size` more bytes would pass the limit.
Error limit_error(int number, std::size_t size, const char* bound) {
    if (number != ENOMEM && number != EPERM) return {};
    recount_locked_memory();
    const rlimit limit = current_limit();
    const std::size_t needed = essential_bytes + optional_bytes + other_bytes + size;
    if (limit.rlim_cur == RLIM_INFINITY || needed <= limit.rlim_cur) return {};
    const char* hint = has_locking_capability() ? " (in a user namespace, CAP_IPC_LOCK does not lift it)" : "";
    return {Errc::locked_memory, "locked-memory limit is " + describe_limit(limit.rlim_cur) + " (hard " +
                                     describe_limit(limit.rlim_max) + "), " + bound + describe_size(needed) +
                                     " needed: raise it in limits.conf or LimitMEMLOCK=" + hint};
}

Error provider_error(int number, const char* call, const char* scarce) {
    if (number == 0) return {std::errc::io_error, std::string(call) + ": the driver refused, and gave no cause"};
    if (number != ENOMEM) return device_error(number, call);
    return {std::errc::not_enough_memory,
            std::string(call) + ": the device has no " + scarce + " left, or the machine no memory"};
}

} // namespace

LockedShare::LockedShare(Bytes memory, Need need) : size_(in_whole_pages(memory)), need_(need) {
    total_of(need_) += size_;
}

LockedShare::~LockedShare() {
    total_of(need_) -= size_;
}

bool LockedShare::allows_optional(std::size_t size) {
    // Senders ask for every message, so the answer must not cost a system call.
    return essential_bytes + other_bytes + 2 * (optional_bytes + size) <= known_limit;
}

void recount_locked_memory() {
    known_limit = current_limit().rlim_cur;
    if (known_limit == RLIM_INFINITY) return;
    const std::optional<std::size_t> pinned = pinned_bytes();
    if (!pinned) return;
    const std::size_t in_shares = essential_bytes + optional_bytes;
    other_bytes = *pinned - std::min(*pinned, in_shares);
}

Error registration_error(int number, Bytes memory) {
    if (Error over_limit = limit_error(number, in_whole_pages(memory), "")) return over_limit;
    if (number == EFAULT) {
        return {std::errc::bad_address,
                "the device cannot use this memory: it is read-only, or a writable file mapping"};
    }
    return provider_error(number, "ibv_reg_mr", "registrations");
}

Error queue_error(int number, const char* call, std::size_t ring_size) {
    if (Error over_limit = limit_error(number, ring_size, "up to ")) return over_limit;
    return provider_error(number, call, "queues");
}

} // namespace uvrdma::detail::verbs
