#include "wire.hpp"

#include <endian.h>

#include <array>
#include <bit>
#include <cstring>

namespace rsocket {
namespace {

constexpr std::uint8_t known_version = 1;
constexpr std::uint8_t big_endian_flag = 1;
constexpr std::uint8_t own_flags = std::endian::native == std::endian::big ? big_endian_flag : 0;
constexpr int value_bits = 29;

/// Its numbers are big-endian.
struct PrivateData {
    std::uint8_t version = known_version;
    std::uint8_t flags = own_flags;
    std::uint16_t credits = 0;
    std::array<std::uint8_t, 4> unused{};
    Target target_list{}; ///< Its size counts entries.
    Target first_buffer{};
};
static_assert(sizeof(PrivateData) == 40);

Target to_big_endian(const Target& target) {
    return {htobe64(target.address), htobe32(target.rkey), htobe32(target.size)};
}

Target from_big_endian(const Target& target) {
    return {be64toh(target.address), be32toh(target.rkey), be32toh(target.size)};
}

} // namespace

Target target_of(const uvrdma::RemoteKey& buffer) {
    return {buffer.address(), buffer.rkey(), static_cast<std::uint32_t>(buffer.size())};
}

uvrdma::RemoteKey key_of(const Target& target) {
    return {target.address, target.rkey, target.size};
}

std::string encode_greeting(const Greeting& greeting) {
    Target list = target_of(greeting.target_list);
    list.size /= sizeof(Target);
    const PrivateData data{.credits = htobe16(greeting.credits),
                           .target_list = to_big_endian(list),
                           .first_buffer = to_big_endian(target_of(greeting.first_buffer))};
    return {reinterpret_cast<const char*>(&data), sizeof data};
}

Greeting decode_greeting(std::string_view private_data) {
    PrivateData data;
    if (private_data.size() < sizeof data) throw violation("sent too little private data");
    std::memcpy(&data, private_data.data(), sizeof data);
    if (data.version != known_version) throw violation("asked for version " + std::to_string(data.version));
    if ((data.flags & big_endian_flag) != own_flags) {
        throw uvrdma::Error(std::errc::not_supported, "the rsocket peer's host has the other byte order");
    }

    const Target list = from_big_endian(data.target_list);
    const Target buffer = from_big_endian(data.first_buffer);
    if (data.credits == 0) throw violation("began with no credits");
    if (list.size < 2) throw violation("began with a target list of under two entries");
    if (buffer.size == 0) throw violation("began with an empty buffer");
    const uvrdma::RemoteKey list_key(list.address, list.rkey, std::uint64_t{list.size} * sizeof(Target));
    return {be16toh(data.credits), list_key, key_of(buffer)};
}

std::uint32_t encode_message(const Message& message) {
    return (static_cast<std::uint32_t>(message.kind) << value_bits) | message.value;
}

Message decode_message(std::uint32_t number) {
    return {static_cast<Kind>(number >> value_bits), number % (1U << value_bits)};
}

uvrdma::Error violation(const std::string& misdeed) {
    return {std::errc::protocol_error, "the rsocket peer " + misdeed};
}

} // namespace rsocket
