#include "transport/shm/ring_writer.hpp"

#include <algorithm>

namespace uvrdma::detail::shm {

void RingWriter::prepare_for(std::size_t size) {
    if (!make_room(size)) return;
    // Clearing a line takes it from the reader's cache, which the stores of a record would have to wait for.
    constexpr std::size_t cleared_size = kibibyte;
    const std::size_t end = std::min(end_, offset_ + cleared_size);
    std::size_t line = std::max(cleared_end_, offset_ + line_size);
    for (; line < end; line += line_size) ring_.header_at(line).store(0, std::memory_order_relaxed);
    cleared_end_ = line;
}

bool RingWriter::find_room(std::size_t size) {
    look_at_reader();
    if (!fits(size)) try_wrap();
    return fits(size);
}

void RingWriter::look_at_reader() {
    const std::uint64_t position = ring_.read_position().load(std::memory_order_acquire);
    if (position == 0) return; // it has not moved yet
    const bool is_on_a_record = position % line_size == 0 && position % ring_size >= first_offset;
    if (!is_on_a_record || position < read_position_ || position > position_of(lap_, offset_)) is_misled_ = true;
    if (is_misled_) return;
    read_position_ = position;
    update_end();
}

void RingWriter::update_end() {
    end_ = (is_lap_ahead() ? std::min(read_offset(), limit_) : limit_) - line_size;
}

void RingWriter::try_wrap() {
    const bool is_start_free = !is_lap_ahead() && read_offset() > first_offset;
    if (!is_start_free) return;
    ring_.header_at(first_offset).store(0, std::memory_order_relaxed);
    ring_.header_at(offset_).store(RecordHeader{RecordType::wrap}.encode(lap_), std::memory_order_release);
    ++lap_;
    cleared_end_ = 0;
    wrap_offset_ = offset_;
    offset_ = first_offset;
    has_news_ = true;
    update_end();
}

bool RingWriter::try_sleep() {
    const std::uint64_t before = read_position_;
    ring_.writer_sleeps().exchange(1);
    look_at_reader();
    return read_position_ == before && !is_misled_;
}

void RingWriter::set_limit(std::size_t limit) {
    limit_ = limit;
    update_end();
}

bool RingWriter::try_vacate() {
    look_at_reader();
    if (offset_ >= limit_) try_wrap();
    return offset_ < limit_ && (!is_lap_ahead() || wrap_offset_ < limit_);
}

} // namespace uvrdma::detail::shm
