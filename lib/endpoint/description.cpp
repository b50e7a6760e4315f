#include "endpoint/description.hpp"

namespace uvrdma::detail {

void Description::log_opening(Loop& loop) const noexcept {
    loop.log_info([this] {
        std::string line = name() + ": open on " + to_string(transport);
        if (!link.device.empty()) line += ", on the device " + link.device;
        if (link.shares_memory) line += ", in shared memory";
        if (link.is_encrypted) line += ", encrypted";
        if (!fallback_reason.empty()) line += " (" + fallback_reason + ")";
        return line;
    });
    if (!link.shortcoming) return;
    const auto describe = [this] { return Error(std::errc::not_supported, name() + ": " + link.shortcoming); };
    loop.log(or_no_memory(describe), Urgency::routine);
}

void Description::log_end(Loop& loop, const Counters& counters, const Error& error) const noexcept {
    const auto bytes = [](std::uint64_t count, const char* how) { return std::to_string(count) + " bytes " + how; };
    loop.log_info([&] {
        return name() + (error ? ": failed after " : ": closed after ") + bytes(counters.bytes_sent, "sent, ") +
               bytes(counters.bytes_received, "received, ") + bytes(counters.bytes_written, "written and ") +
               bytes(counters.bytes_read, "read");
    });
}

} // namespace uvrdma::detail
