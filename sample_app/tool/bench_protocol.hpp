#pragma once

// A bench client states its case in the private data. For reads and writes, the server then sends a key. An empty
// message asks the server for its count of faults, and is answered after all that came before it.

#include "program.hpp"

#include <optional>

namespace tool {

enum class Verb : std::uint8_t { send, write, read };
inline const std::vector<std::string> verb_names{"send", "write", "read"};

constexpr std::uint64_t largest_bench_size = std::uint64_t{1} << 30;

struct BenchCase {
    Verb verb = Verb::send;
    bool is_latency = false;
    bool verifies = false;
    std::size_t size = 1;

    std::string encode() const;
    static std::optional<BenchCase> decode(const std::string& text);
};

/// Bytes that depend on their position and on `number`.
void fill_payload(std::span<std::byte> bytes, std::uint64_t number);
bool is_payload(std::span<const std::byte> bytes, std::uint64_t number);

void serve_bench(Program& program, const std::string& address, const Options& options);

} // namespace tool
