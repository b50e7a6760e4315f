#include "bench_protocol.hpp"

#include <sstream>

namespace tool {

namespace {

std::byte payload_byte(std::size_t position, std::uint64_t number) {
    return static_cast<std::byte>((position + number * 977) * 0x9e3779b1 >> 19);
}

} // namespace

std::string BenchCase::encode() const {
    std::ostringstream text;
    text << "bench1 " << static_cast<int>(verb) << ' ' << is_latency << ' ' << verifies << ' ' << size;
    return text.str();
}

std::optional<BenchCase> BenchCase::decode(const std::string& text) {
    std::istringstream fields(text);
    std::string name;
    unsigned verb = 0;
    BenchCase found;
    fields >> name >> verb >> found.is_latency >> found.verifies >> found.size;
    found.verb = static_cast<Verb>(verb);
    const bool is_valid = fields && name == "bench1" && verb < verb_names.size();
    return is_valid && found.size > 0 && found.size <= largest_bench_size ? std::optional(found) : std::nullopt;
}

void fill_payload(std::span<std::byte> bytes, std::uint64_t number) {
    for (std::size_t position = 0; position < bytes.size(); ++position)
        bytes[position] = payload_byte(position, number);
}

bool is_payload(std::span<const std::byte> bytes, std::uint64_t number) {
    for (std::size_t position = 0; position < bytes.size(); ++position) {
        if (bytes[position] != payload_byte(position, number)) return false;
    }
    return true;
}

} // namespace tool
