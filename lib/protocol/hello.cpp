#include "protocol/hello.hpp"

#include <array>

namespace uvrdma::detail::protocol {
namespace {

constexpr std::uint32_t magic = 0x75767264; // "uvrd"
constexpr std::uint8_t version = 1;
constexpr std::uint16_t feature_lacks_device = 1;
constexpr std::uint16_t feature_lacks_atomics = 2;
constexpr std::uint16_t feature_suggests_fallback = 4;
constexpr std::uint16_t feature_refunds_credit = 8;
constexpr std::uint16_t feature_offers_move = 0x10;
constexpr std::uint16_t feature_has_secret = 0x20;
constexpr std::uint16_t feature_wants_crc = 0x40;
constexpr std::uint16_t feature_declines_crc = 0x80;
constexpr std::uint16_t feature_speaks_tls = 0x100;
constexpr std::uint16_t feature_is_second_request = 0x200;
constexpr std::uint16_t feature_offers_adapter = 0x400;
constexpr std::uint16_t feature_is_invited = 0x800;

std::uint16_t features_of(const Hello& hello) {
    std::uint16_t features = 0;
    if (hello.lacks_device) features |= feature_lacks_device;
    if (hello.lacks_atomics) features |= feature_lacks_atomics;
    if (hello.suggests_fallback) features |= feature_suggests_fallback;
    if (hello.refunds_credit) features |= feature_refunds_credit;
    if (hello.offers_move) features |= feature_offers_move;
    if (hello.has_secret) features |= feature_has_secret;
    if (hello.wants_crc) features |= feature_wants_crc;
    if (hello.declines_crc) features |= feature_declines_crc;
    if (hello.speaks_tls) features |= feature_speaks_tls;
    if (hello.is_second_request) features |= feature_is_second_request;
    if (hello.offers_adapter) features |= feature_offers_adapter;
    if (hello.is_invited) features |= feature_is_invited;
    return features;
}

} // namespace

std::string encode(const Hello& hello) {
    std::array<std::byte, hello_size> header{};
    std::byte* at = header.data();
    store<std::uint32_t>(at, magic);
    store<std::uint8_t>(at + 4, version);
    store<std::uint8_t>(at + 5, hello_size);
    store<std::uint8_t>(at + 6, static_cast<std::uint8_t>(hello.data.size()));
    store<std::uint8_t>(at + 7, static_cast<std::uint8_t>(hello.verdict));
    store<std::uint16_t>(at + 8, features_of(hello));
    store<std::uint16_t>(at + 10, hello.receives);
    store<std::uint16_t>(at + 12, hello.frame_size);
    store<std::uint16_t>(at + 14, static_cast<std::uint16_t>(hello.window / kibibyte));
    store<std::uint64_t>(at + 16, hello.max_message_size);
    return as_string(header) + hello.data;
}

std::optional<Hello> decode_hello(Bytes bytes) {
    const std::byte* at = bytes.data();
    if (bytes.size() < hello_size || load<std::uint32_t>(at) != magic) return std::nullopt;
    const std::size_t header_size = load<std::uint8_t>(at + 5);
    const std::size_t data_size = load<std::uint8_t>(at + 6);
    // A later version's peer speaks this one too.
    if (load<std::uint8_t>(at + 4) < version) return std::nullopt;
    if (header_size < hello_size || header_size + data_size > bytes.size()) return std::nullopt;

    const auto features = load<std::uint16_t>(at + 8);
    Hello hello{.verdict = static_cast<Verdict>(load<std::uint8_t>(at + 7)),
                .lacks_device = (features & feature_lacks_device) != 0,
                .lacks_atomics = (features & feature_lacks_atomics) != 0,
                .suggests_fallback = (features & feature_suggests_fallback) != 0,
                .refunds_credit = (features & feature_refunds_credit) != 0,
                .offers_move = (features & feature_offers_move) != 0,
                .has_secret = (features & feature_has_secret) != 0,
                .wants_crc = (features & feature_wants_crc) != 0,
                .declines_crc = (features & feature_declines_crc) != 0,
                .speaks_tls = (features & feature_speaks_tls) != 0,
                .is_second_request = (features & feature_is_second_request) != 0,
                .offers_adapter = (features & feature_offers_adapter) != 0,
                .is_invited = (features & feature_is_invited) != 0,
                .receives = load<std::uint16_t>(at + 10),
                .frame_size = load<std::uint16_t>(at + 12),
                .window = static_cast<std::uint32_t>(load<std::uint16_t>(at + 14) * kibibyte),
                .max_message_size = load<std::uint64_t>(at + 16),
                .data = as_string(bytes.subspan(header_size, data_size))};
    const bool workable =
        hello.receives >= min_receives && hello.frame_size >= min_frame_size && hello.window >= min_window;
    if (hello.verdict == Verdict::proceed && !workable) return std::nullopt;
    return hello;
}

Bytes without_padding(Bytes bytes) {
    return bytes.first(std::size_t{load<std::uint8_t>(bytes.data() + 5)} + load<std::uint8_t>(bytes.data() + 6));
}

} // namespace uvrdma::detail::protocol
