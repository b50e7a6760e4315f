#pragma once

#include "transport/shm/format.hpp"

namespace uvrdma::detail::shm {

/// Puts records into the ring that the peer reads. It reads nothing there but the peer's position and flag.
///
/// The reader waits at a header that is zero. So the header behind a record is cleared before that record shows, and
/// one line always stays free for it.
class RingWriter {
public:
    explicit RingWriter(Ring ring) : ring_(ring) {}

    Ring ring() const { return ring_; }

    /// Whether a record with a body of `size` bytes fits now.
    bool make_room(std::size_t size) { return fits(size) || find_room(size); }
    // These three may follow a `make_room` that was true.
    std::byte* body() const { return ring_.at(offset_ + header_size); }
    std::size_t max_body_size() const { return end_ - offset_ - header_size; }
    void commit(const RecordHeader& header) {
        const std::size_t next = offset_ + space_for(header.size);
        if (next >= cleared_end_) ring_.header_at(next).store(0, std::memory_order_relaxed);
        ring_.header_at(offset_).store(header.encode(lap_), std::memory_order_release);
        offset_ = next;
        has_news_ = true;
    }

    /// Does ahead of time what would delay another record of this size.
    void prepare_for(std::size_t size);

    /// Whether the reader must be woken for what has been written since the last call.
    bool must_wake_reader() {
        if (!has_news_) return false;
        has_news_ = false;
        return ring_.reader_sleeps().exchange(0) != 0;
    }

    /// Asks to be woken when the reader moves. Returns false if it has moved already.
    bool try_sleep();
    /// Whether the reader has named a position where it cannot be. It then never gives room again.
    bool is_misled() const { return is_misled_; }
    void leave_fault(std::uint32_t fault) { ring_.fault().store(fault, std::memory_order_release); }

    /// How much of the ring new records may use.
    std::size_t limit() const { return limit_; }
    void set_limit(std::size_t limit);
    /// Goes back below a limit that was lowered. Returns whether the reader has followed.
    bool try_vacate();

private:
    bool fits(std::size_t size) const { return offset_ + space_for(size) <= end_; }
    bool is_lap_ahead() const { return read_position_ < position_of(lap_, 0); }
    std::size_t read_offset() const { return read_position_ % ring_size; }
    bool find_room(std::size_t size);
    void look_at_reader();
    void update_end();
    void try_wrap();

    Ring ring_;
    std::uint64_t lap_ = 0;
    std::size_t offset_ = first_offset;
    std::size_t end_ = resting_size - line_size; ///< Records may reach up to here.
    std::size_t cleared_end_ = 0;                ///< From `offset_` up to here, every line begins with zero.
    std::size_t limit_ = resting_size;
    std::size_t wrap_offset_ = 0;                ///< Where the last lap has ended.
    std::uint64_t read_position_ = first_offset; ///< When it was last looked at.
    bool has_news_ = false;
    bool is_misled_ = false;
};

} // namespace uvrdma::detail::shm
