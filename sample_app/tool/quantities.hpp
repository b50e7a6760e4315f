#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace tool {

// Each parser throws a UsageError that names the fault. Case and stray spaces do not matter.
// A number that countries read in different ways is refused, such as the time "1,500" or the count "1.000".

/// Accepts "64", "64k", "1.5M" or "1MiB". K, M and G are powers of 1024, with or without B or iB.
std::uint64_t parse_size(const std::string& text);
/// Accepts "10000", "10,000" or "10k", which all mean the same.
std::uint64_t parse_count(const std::string& text);
/// Accepts "2", "2s", "500ms" or "1min". A number without a unit is in seconds.
std::chrono::milliseconds parse_time(const std::string& text);
/// Returns the index of `text` in `choices`.
std::size_t parse_choice(const std::string& text, const std::vector<std::string>& choices);

/// Returns a text such as "512 B" or "1.5 MiB".
std::string format_size(double bytes);

} // namespace tool
