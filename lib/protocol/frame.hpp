#pragma once

// A frame is one SEND: a header, then records. doc/protocol.md has the format.

#include "base/bytes.hpp"

#include <optional>

namespace uvrdma::detail::protocol {

constexpr std::size_t frame_header_size = 8;
constexpr std::size_t record_header_size = 4;
/// Where the body of a frame's first record starts.
constexpr std::size_t first_body_offset = frame_header_size + record_header_size;

struct FrameHeader {
    static constexpr std::uint16_t reserved = 1;       ///< Uses a reserved receive, and has no records.
    static constexpr std::uint16_t wants_receives = 2; ///< The sender had to wait for a receive.
    static constexpr std::uint16_t wants_window = 4;   ///< The sender had to wait for window.
    static constexpr std::uint16_t retires = 8;        ///< Uses up its receive for good, and has no records.

    std::uint16_t flags = 0;
    std::uint16_t receives = 0; ///< Granted.
    std::uint32_t window = 0;   ///< Granted.

    static FrameHeader decode(const std::byte* at) {
        return {load<std::uint16_t>(at), load<std::uint16_t>(at + 2), load<std::uint32_t>(at + 4)};
    }

    void encode(std::byte* at) const {
        store<std::uint16_t>(at, flags);
        store<std::uint16_t>(at + 2, receives);
        store<std::uint32_t>(at + 4, window);
    }
};

enum class RecordType : std::uint8_t {
    message = 1,  ///< A whole message.
    begin = 2,    ///< The size of a message that follows in fragments and offers.
    fragment = 3, ///< Its next bytes.
    offer = 4,    ///< Where to read its next bytes.
    taken = 5,    ///< How many more offers the receiver is done with.
    close = 6,    ///< No message follows.
    landmark = 7, ///< An offer of one byte that stands for ever, for fences to read. Only in a first frame.
    recall = 8,   ///< Asks for the credit beyond that of the hello.
    refund = 9,   ///< The end of the answer: how much window goes back.
    first_ignorable = 128,
};

constexpr std::size_t begin_size = 8;
constexpr std::size_t offer_size = 16;
constexpr std::size_t taken_size = 4;
constexpr std::size_t refund_size = 4;

struct RecordHeader {
    RecordType type;
    std::size_t size;

    static RecordHeader decode(const std::byte* at) {
        const auto word = load<std::uint32_t>(at);
        return {static_cast<RecordType>(word >> 24), word & 0xffffff};
    }

    void encode(std::byte* at) const {
        store<std::uint32_t>(at, static_cast<std::uint32_t>(type) << 24 | static_cast<std::uint32_t>(size));
    }
};

struct Offer {
    std::uint64_t address;
    std::uint32_t rkey;
    std::uint32_t size;

    static Offer decode(const std::byte* at) {
        return {load<std::uint64_t>(at), load<std::uint32_t>(at + 8), load<std::uint32_t>(at + 12)};
    }

    void encode(std::byte* at) const {
        store<std::uint64_t>(at, address);
        store<std::uint32_t>(at + 8, rkey);
        store<std::uint32_t>(at + 12, size);
    }
};

struct Record {
    RecordType type;
    Bytes body;
};

/// Takes the first record off `records`. Null if it is cut short.
inline std::optional<Record> take_record(Bytes& records) {
    if (records.size() < record_header_size) return std::nullopt;
    const auto header = RecordHeader::decode(records.data());
    if (header.size > records.size() - record_header_size) return std::nullopt;
    const Bytes body = records.subspan(record_header_size, header.size);
    records = records.subspan(record_header_size + header.size);
    return Record{header.type, body};
}

/// Null unless `records` is exactly one record.
inline std::optional<Record> only_record(Bytes records) {
    if (records.size() < record_header_size) return std::nullopt;
    const auto header = RecordHeader::decode(records.data());
    const Bytes body = records.subspan(record_header_size);
    return header.size == body.size() ? std::optional(Record{header.type, body}) : std::nullopt;
}

} // namespace uvrdma::detail::protocol
