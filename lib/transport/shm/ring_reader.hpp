#pragma once

#include "transport/shm/fault.hpp"
#include "transport/shm/format.hpp"

#include <optional>

namespace uvrdma::detail::shm {

/// Takes records out of the ring that the peer writes. Its own place in the ring is kept in private memory.
class RingReader {
public:
    struct Record {
        RecordType type;
        std::uint32_t argument;
        Bytes body; ///< It lies in the ring.
    };

    explicit RingReader(Ring ring) : ring_(ring) {}

    bool has_record() const { return ring_.header_at(offset_).load(std::memory_order_acquire) != 0; }

    /// The next record, which stays in the ring until `pop`. Throws a Violation.
    std::optional<Record> peek() const {
        const std::uint64_t word = ring_.header_at(offset_).load(std::memory_order_acquire);
        if (word == 0) return std::nullopt;
        const auto header = RecordHeader::decode(word);
        if (!RecordHeader::is_of_lap(word, lap_)) throw Violation("left an old record in the ring");
        const bool fits =
            header.type == RecordType::wrap ? header.size == 0 : offset_ + space_for(header.size) < ring_size;
        if (!fits) throw Violation("wrote a record that does not fit the ring");
        return Record{header.type, header.argument, {ring_.at(offset_ + header_size), header.size}};
    }

    void pop(const Record& record) {
        has_news_ = true;
        if (record.type == RecordType::wrap) {
            ++lap_;
            offset_ = first_offset;
        } else {
            offset_ += space_for(record.body.size());
        }
    }

    /// Lets the writer use again what has been popped. Returns whether it must be woken.
    bool give_room() {
        if (!has_news_) return false;
        has_news_ = false;
        ring_.read_position().store(position_of(lap_, offset_), std::memory_order_release);
        return ring_.writer_sleeps().exchange(0) != 0;
    }

    /// Asks to be woken for the next record. Returns false if one is there already. Both sides exchange this flag,
    /// so whichever comes second sees what the first has written before.
    bool try_sleep() {
        ring_.reader_sleeps().exchange(1);
        return !has_record();
    }

    std::uint32_t fault() const { return ring_.fault().load(std::memory_order_acquire); }

private:
    Ring ring_;
    std::uint64_t lap_ = 0;
    std::size_t offset_ = first_offset;
    bool has_news_ = false;
};

} // namespace uvrdma::detail::shm
