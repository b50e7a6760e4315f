#pragma once

// What the two sides of `uvrdma bench` say to each other. The client describes its case in the private data. For reads
// and writes, the server then sends the key to its memory. An empty message asks the server how many damaged payloads
// it has seen. The answer also tells the client that the server has handled all earlier messages.

#include "program.hpp"

#include <optional>

namespace tool {

enum class Operation : std::uint8_t { send, write, read };
inline const std::vector<std::string> operation_names{"send", "write", "read"};

constexpr std::uint64_t max_bench_size = std::uint64_t{1} << 30;

/// One measurement, which gives one row of the report.
struct BenchCase {
    Operation operation = Operation::send;
    bool is_latency = false;
    bool verifies = false;
    std::size_t size = 1;

    std::string encode() const;
    static std::optional<BenchCase> decode(const std::string& text);
};

/// Fills `bytes` with values that depend on their position and on `number`.
void fill_payload(std::span<std::byte> bytes, std::uint64_t number);
/// Tells whether `bytes` are what `fill_payload` makes of `number`.
bool is_payload(std::span<const std::byte> bytes, std::uint64_t number);

/// Listens on `address`, and serves bench clients while the program runs.
void serve_bench(Program& program, const std::string& address, const Options& options);

} // namespace tool
