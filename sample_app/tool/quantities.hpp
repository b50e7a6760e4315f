#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace tool {

// Each throws a UsageError that names the fault. Case and stray spaces do not matter.

/// "64", "64k", "1.5M", "1MiB". K, M and G are powers of 1024, with or without B or iB.
std::uint64_t parse_size(const std::string& text);
/// "10000", "10,000" or "10k", which is 10,000 too.
std::uint64_t parse_count(const std::string& text);
/// "2", "2s", "500ms", "1min".
std::chrono::milliseconds parse_time(const std::string& text);
/// The index of `text` in `choices`.
std::size_t parse_choice(const std::string& text, const std::vector<std::string>& choices);

std::vector<std::string> split(const std::string& text, const std::string& separator);

/// "512 B", "1.5 MiB".
std::string format_size(double bytes);

} // namespace tool
