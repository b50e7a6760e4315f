#pragma once

// An FPDU (RFC 5044 section 4.1) holds a length, one DDP segment (RFC 5041 section 4), padding and a CRC field.
// The segment's header has RDMAP's control byte (RFC 5040 section 4) in it.

#include "base/bytes.hpp"

namespace uvrdma::detail::iwarp {

constexpr std::size_t length_size = 2;
constexpr std::size_t tagged_header_size = 14;
constexpr std::size_t untagged_header_size = 18;
constexpr std::size_t crc_size = 4;
/// The longest segment that may be sent. Any that the length field can state is accepted.
constexpr std::size_t max_segment_size = 64768;

enum class Opcode : std::uint8_t {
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

enum Queue : std::uint32_t { send_queue = 0, read_queue = 1, terminate_queue = 2, atomic_response_queue = 3 };

/// An FPDU is a whole number of words of this size.
constexpr std::size_t word_size = 4;

constexpr std::size_t round_down_to_words(std::size_t size) {
    return size - size % word_size;
}

constexpr std::size_t padding_after(std::size_t segment_size) {
    return (word_size - (length_size + segment_size)) % word_size; // the subtraction may wrap, which does no harm
}

constexpr std::size_t fpdu_size(std::size_t segment_size) {
    return length_size + segment_size + padding_after(segment_size) + crc_size;
}

struct SegmentHeader {
    // DDP's control byte.
    static constexpr int tagged_flag = 0x80;
    static constexpr int last_flag = 0x40;
    static constexpr int ddp_version_mask = 0x03;
    // RDMAP's control byte.
    static constexpr int rdmap_version_shift = 6;
    static constexpr int opcode_mask = 0x0f;

    bool tagged = false;
    bool last = true;
    std::uint8_t ddp_version = 1;
    std::uint8_t rdmap_version = 1;
    Opcode opcode = Opcode::send;
    std::uint32_t stag = 0;   ///< In an untagged segment, the one to invalidate.
    std::uint64_t offset = 0; ///< The tagged offset, or the offset in the message.
    std::uint32_t queue = 0;
    std::uint32_t msn = 0;

    static std::size_t size_of(const std::byte* at) {
        return (load<std::uint8_t>(at) & tagged_flag) != 0 ? tagged_header_size : untagged_header_size;
    }

    std::size_t size() const { return tagged ? tagged_header_size : untagged_header_size; }

    static SegmentHeader decode(const std::byte* at) {
        const auto ddp = load<std::uint8_t>(at);
        const auto rdmap = load<std::uint8_t>(at + 1);
        SegmentHeader header{.tagged = (ddp & tagged_flag) != 0,
                             .last = (ddp & last_flag) != 0,
                             .ddp_version = static_cast<std::uint8_t>(ddp & ddp_version_mask),
                             .rdmap_version = static_cast<std::uint8_t>(rdmap >> rdmap_version_shift),
                             .opcode = static_cast<Opcode>(rdmap & opcode_mask),
                             .stag = load<std::uint32_t>(at + 2)};
        if (header.tagged) {
            header.offset = load<std::uint64_t>(at + 6);
        } else {
            header.queue = load<std::uint32_t>(at + 6);
            header.msn = load<std::uint32_t>(at + 10);
            header.offset = load<std::uint32_t>(at + 14);
        }
        return header;
    }

    void encode(std::byte* at) const {
        const int ddp = (tagged ? tagged_flag : 0) | (last ? last_flag : 0) | ddp_version;
        const int rdmap = (rdmap_version << rdmap_version_shift) | static_cast<int>(opcode);
        store<std::uint8_t>(at, static_cast<std::uint8_t>(ddp));
        store<std::uint8_t>(at + 1, static_cast<std::uint8_t>(rdmap));
        store<std::uint32_t>(at + 2, stag);
        if (tagged) {
            store<std::uint64_t>(at + 6, offset);
        } else {
            store<std::uint32_t>(at + 6, queue);
            store<std::uint32_t>(at + 10, msn);
            store<std::uint32_t>(at + 14, static_cast<std::uint32_t>(offset));
        }
    }
};

struct ReadRequest {
    static constexpr std::size_t encoded_size = 28;

    std::uint32_t sink_stag = 0;
    std::uint64_t sink_offset = 0;
    std::uint32_t size = 0;
    std::uint32_t source_stag = 0;
    std::uint64_t source_offset = 0;

    static ReadRequest decode(const std::byte* at) {
        return {.sink_stag = load<std::uint32_t>(at),
                .sink_offset = load<std::uint64_t>(at + 4),
                .size = load<std::uint32_t>(at + 12),
                .source_stag = load<std::uint32_t>(at + 16),
                .source_offset = load<std::uint64_t>(at + 20)};
    }

    void encode(std::byte* at) const {
        store<std::uint32_t>(at, sink_stag);
        store<std::uint64_t>(at + 4, sink_offset);
        store<std::uint32_t>(at + 12, size);
        store<std::uint32_t>(at + 16, source_stag);
        store<std::uint64_t>(at + 20, source_offset);
    }
};

} // namespace uvrdma::detail::iwarp
