#pragma once

// iWARP's bytes, written from the RFCs and sharing no code with the library.

#include <array>
#include <cstdint>
#include <string>

namespace test::wire {

enum Opcode : unsigned {
    write = 0,
    read_request = 1,
    read_response = 2,
    send = 3,
    send_invalidate = 4,
    send_solicited = 5,
    send_solicited_invalidate = 6,
    terminate = 7,
    atomic_request = 10,
    atomic_response = 11,
};

/// The low `size` bytes of `value`, big-endian.
std::string number(std::uint64_t value, std::size_t size);
std::uint64_t number_at(const std::string& bytes, std::size_t offset, std::size_t size);

std::string mpa_request(unsigned flags, unsigned revision, const std::string& data = {});
std::string mpa_reply(unsigned flags, unsigned revision, const std::string& data = {});

// DDP segments.
std::string tagged(unsigned opcode, std::uint32_t stag, std::uint64_t offset, const std::string& payload,
                   bool last = true);
struct Untagged {
    unsigned opcode = send;
    std::uint32_t queue = 0;
    std::uint32_t msn = 1;
    std::size_t offset = 0;
    bool last = true;
    std::uint32_t invalidate = 0;
};
std::string untagged(const Untagged& header, const std::string& payload);
/// Its response is to come under STag 0x5151 from offset 0x1000.
std::string reading(std::uint32_t msn, std::uint32_t stag, std::uint64_t offset, std::size_t size);

/// Its identifier is 0x77. `operands` are the value, its mask, the expected value and its mask.
std::string atomic(std::uint32_t msn, unsigned operation, std::uint32_t stag, std::uint64_t offset,
                   const std::array<std::uint64_t, 4>& operands);

/// A segment with its length, padding and CRC field.
std::string fpdu(const std::string& segment, bool crc);

} // namespace test::wire
