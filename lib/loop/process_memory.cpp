#include "loop/process_memory.hpp"

#include "loop/descriptor.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

namespace uvrdma::detail {
namespace {

std::size_t page_size() {
#ifdef _WIN32
    return 4 * kibibyte;
#else
    return static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
#endif
}

/// Null without /proc, or without a descriptor to read it with.
std::optional<std::size_t> bytes_in_status([[maybe_unused]] std::string_view label) {
#ifndef _WIN32
    std::array<char, 4096> status{};
    const Descriptor file(open("/proc/self/status", O_RDONLY | O_CLOEXEC));
    const bool is_read = file && read(file.get(), status.data(), status.size() - 1) > 0;
    const std::size_t line = is_read ? std::string_view(status.data()).find(label) : std::string_view::npos;
    if (line != std::string_view::npos) return std::strtoull(&status.at(line + label.size()), nullptr, 10) * kibibyte;
#endif
    return std::nullopt;
}

} // namespace

std::size_t in_whole_pages(std::size_t size) {
    const std::size_t page = page_size();
    return (size + page - 1) / page * page;
}

std::size_t in_whole_pages(Bytes memory) {
    return in_whole_pages(reinterpret_cast<std::uintptr_t>(memory.data()) % page_size() + memory.size());
}

std::size_t fit_to_kernels_limit(Budget& budget, std::uint64_t limit, std::string_view label) {
    const std::size_t lent = budget.used();
    if (limit >= SIZE_MAX - lent) {
        budget.set_limit(SIZE_MAX);
        return lent;
    }
    // This is less than what is lent in a forked child, which has locked nothing of its parent's.
    const std::size_t counted = bytes_in_status(label).value_or(lent);
    budget.set_limit(rest_of(static_cast<std::size_t>(limit) + lent, counted));
    return counted;
}

} // namespace uvrdma::detail
