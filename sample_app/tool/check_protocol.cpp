#include "check_protocol.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

namespace tool::checking {

std::string Load::pattern() const {
    std::string bytes(total(), '\0');
    // This is the xorshift generator that doc/protocol.md specifies.
    std::uint32_t state = seed * 2654435761U;
    for (char& byte : bytes) {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
        byte = static_cast<char>(state >> 24);
    }
    return bytes;
}

void Load::verify(std::string_view seen) const {
    if (seen.size() != total()) {
        throw Error(std::errc::io_error, fmt::format("{} bytes came, and not {}", seen.size(), total()));
    }
    const std::string expected = pattern();
    const auto [wrong, right] = std::ranges::mismatch(seen, expected);
    if (wrong == seen.end()) return;
    const auto wrong_value = static_cast<unsigned char>(*wrong);
    const auto right_value = static_cast<unsigned char>(*right);
    throw Error(std::errc::io_error, fmt::format("byte {} of {} is {}, and not {}", wrong - seen.begin(), total(),
                                                 wrong_value, right_value));
}

Order Order::parse(std::string_view text) {
    constexpr std::size_t max_order_size = 64;
    std::istringstream words{std::string(text.substr(0, max_order_size))};
    Order order;
    Load& load = order.load;
    words >> order.verb >> load.size >> load.count >> load.seed;
    if (!words || !words.eof()) throw Error(std::errc::protocol_error, "the order is malformed");
    if (load.count > max_count || load.size > max_total_size || load.total() > max_total_size) {
        throw Error(std::errc::message_size, "an order may move at most 2 MiB, in at most 256 pieces");
    }
    return order;
}

std::string Order::text() const {
    return fmt::format("{} {} {} {}", verb, load.size, load.count, load.seed);
}

} // namespace tool::checking
