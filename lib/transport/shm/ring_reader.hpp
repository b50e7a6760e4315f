#pragma once

#include "base/errors.hpp"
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

    Ring ring() const { return ring_; }
    std::size_t offset() const { return offset_; }
    /// The highest offset that taking `record`, and looking for the next, will touch.
    std::size_t reach_of(const Record& record) const {
        return record.type == RecordType::wrap ? offset_ : offset_ + space_for(record.body.size());
    }

    bool has_record() const { return ring_.header_at(offset_).load(std::memory_order_acquire) != 0; }

    /// The next record, which stays in the ring until `pop`. Throws a protocol error.
    std::optional<Record> peek() const {
        const std::uint64_t word = ring_.header_at(offset_).load(std::memory_order_acquire);
        if (word == 0) {
            // Most records have a second line, and the two should arrive together.
            __builtin_prefetch(ring_.at(offset_ + line_size));
            return std::nullopt;
        }
        const auto header = RecordHeader::decode(word);
        if (!RecordHeader::is_of_lap(word, lap_)) throw protocol_error("left an old record in the ring");
        const bool fits =
            header.type == RecordType::wrap ? header.size == 0 : offset_ + space_for(header.size) < ring_size;
        if (!fits) throw protocol_error("wrote a record that does not fit the ring");
        return Record{header.type, header.argument, {ring_.at(offset_ + header_size), header.size}};
    }

    void pop(const Record& record) {
        if (record.type == RecordType::wrap) {
            ++lap_;
            offset_ = first_offset;
            published_ = 0; // the writer may be waiting to free the pages that this has left
        } else {
            offset_ += space_for(record.body.size());
        }
    }

    /// Lets the writer use again what has been popped, if that is enough to matter. Returns whether it must be woken.
    bool give_room() {
        const std::uint64_t position = position_of(lap_, offset_);
        if (position - published_ < max_unpublished) return false;
        published_ = position;
        ring_.read_position().store(position, std::memory_order_release);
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
    std::uint64_t published_ = first_offset;
};

} // namespace uvrdma::detail::shm
