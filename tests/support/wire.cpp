#include "support/wire.hpp"

#include <algorithm>

namespace test::wire {

namespace {

std::uint32_t crc32c(const std::string& bytes) {
    std::uint32_t crc = ~0U;
    for (const char byte : bytes) {
        crc ^= static_cast<unsigned char>(byte);
        for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82f63b78;
    }
    return ~crc;
}

std::string mpa_fields(unsigned flags, unsigned revision, const std::string& data) {
    return number(flags, 1) + number(revision, 1) + number(data.size(), 2) + data;
}

} // namespace

std::string number(std::uint64_t value, std::size_t size) {
    std::string bytes;
    while (size-- > 0) bytes += static_cast<char>(value >> (8 * size));
    return bytes;
}

std::uint64_t number_at(const std::string& bytes, std::size_t offset, std::size_t size) {
    std::uint64_t value = 0;
    for (; size > 0; --size) value = value << 8 | static_cast<unsigned char>(bytes.at(offset++));
    return value;
}

std::string mpa_request(unsigned flags, unsigned revision, const std::string& data) {
    return "MPA ID Req Frame" + mpa_fields(flags, revision, data);
}

std::string mpa_reply(unsigned flags, unsigned revision, const std::string& data) {
    return "MPA ID Rep Frame" + mpa_fields(flags, revision, data);
}

std::string tagged(unsigned opcode, std::uint32_t stag, std::uint64_t offset, const std::string& payload, bool last) {
    return number(last ? 0xc1 : 0x81, 1) + number(0x40 | opcode, 1) + number(stag, 4) + number(offset, 8) + payload;
}

std::string untagged(const Untagged& header, const std::string& payload) {
    return number(header.last ? 0x41 : 0x01, 1) + number(0x40 | header.opcode, 1) + number(header.invalidate, 4) +
           number(header.queue, 4) + number(header.msn, 4) + number(header.offset, 4) + payload;
}

std::string reading(std::uint32_t msn, std::uint32_t stag, std::uint64_t offset, std::size_t size) {
    return untagged({.opcode = read_request, .queue = 1, .msn = msn},
                    number(0x5151, 4) + number(0x1000, 8) + number(size, 4) + number(stag, 4) + number(offset, 8));
}

std::string atomic(std::uint32_t msn, unsigned operation, std::uint32_t stag, std::uint64_t offset,
                   const std::array<std::uint64_t, 4>& operands) {
    std::string request = number(operation, 4) + number(0x77, 4) + number(stag, 4) + number(offset, 8);
    for (const std::uint64_t operand : operands) request += number(operand, 8);
    return untagged({.opcode = atomic_request, .queue = 1, .msn = msn}, request);
}

std::string fpdu(const std::string& segment, bool crc) {
    std::string bytes = number(segment.size(), 2) + segment;
    bytes.resize((bytes.size() + 3) / 4 * 4);
    std::string field = number(crc ? crc32c(bytes) : 0, 4);
    std::reverse(field.begin(), field.end());
    return bytes + field;
}

} // namespace test::wire
