#include "transport/iwarp/deframer.hpp"

#include "base/crc32c.hpp"
#include "base/errors.hpp"

#include <algorithm>

namespace uvrdma::detail::iwarp {
namespace {

constexpr std::size_t bulk_size = 32 * kibibyte;
// Bulk traffic has a few small segments between its large ones: a message's tail, the next one's announcement.
constexpr std::uint8_t small_segments_in_bulk = 3;

std::size_t size_of_fpdu(const std::byte* start) {
    return fpdu_size(load<std::uint16_t>(start));
}

bool starts_with_whole_fpdu(Bytes bytes) {
    return bytes.size() >= length_size && bytes.size() >= size_of_fpdu(bytes.data());
}

/// Removes up to `most` bytes from the front of `bytes`, and returns them.
Bytes take(Bytes& bytes, std::size_t most) {
    const Bytes taken = bytes.first(std::min(most, bytes.size()));
    bytes = bytes.subspan(taken.size());
    return taken;
}

} // namespace

void Deframer::feed(Bytes bytes) {
    while (!bytes.empty()) {
        if (!target_.empty()) {
            const MutableBytes room = target();
            const Bytes part = take(bytes, room.size());
            copy_bytes(room.data(), part);
            fill(part.size());
        } else if (is_in_fpdu_) {
            trailer_left_ -= take(bytes, trailer_left_).size();
            if (trailer_left_ == 0) finish_fpdu();
        } else if (collected_ == 0 && starts_with_whole_fpdu(bytes)) {
            place_whole(take(bytes, size_of_fpdu(bytes.data())));
        } else {
            collect_start(bytes);
        }
    }
}

void Deframer::fill(std::size_t size) {
    target_ = target_.subspan(size);
    if (target_.empty() && trailer_left_ == 0) finish_fpdu();
}

void Deframer::collect_start(Bytes& bytes) {
    const auto wanted = [this] {
        return collected_ < length_size ? length_size : std::min(start_size, size_of_fpdu(start_.data()));
    };
    const Bytes part = take(bytes, wanted() - collected_);
    copy_bytes(start_.data() + collected_, part);
    collected_ += part.size();
    if (collected_ < wanted()) return;

    const Bytes start(start_.data(), std::exchange(collected_, 0));
    const std::size_t size = size_of_fpdu(start.data());
    if (start.size() == size) {
        place_whole(start);
    } else {
        begin_fpdu(start, size);
    }
}

void Deframer::begin_fpdu(Bytes start, std::size_t size) {
    is_in_fpdu_ = true;
    if (checks_crc) {
        unchecked_ = make_block(size);
        if (!unchecked_) throw out_of_memory(size);
        copy_bytes(unchecked_->data(), start);
        target_ = unchecked_->bytes().subspan(start.size());
    } else {
        track_bulk_traffic(size);
        target_ = placement_.begin(start);
    }
    trailer_left_ = size - start.size() - target_.size();
}

void Deframer::finish_fpdu() {
    is_in_fpdu_ = false;
    if (checks_crc) {
        const BlockPtr fpdu = std::move(unchecked_);
        place_whole(fpdu->bytes());
    } else {
        placement_.end();
    }
}

void Deframer::place_whole(Bytes fpdu) {
    track_bulk_traffic(fpdu.size());
    if (checks_crc) {
        const auto expected = Crc32c().add(fpdu.first(fpdu.size() - crc_size)).field();
        if (!std::ranges::equal(expected, fpdu.last(crc_size))) throw Violation(Fault::bad_crc);
    }
    placement_.begin(fpdu);
    placement_.end();
}

void Deframer::track_bulk_traffic(std::size_t size) {
    if (size >= bulk_size) {
        bulk_segments_left_ = small_segments_in_bulk;
    } else if (bulk_segments_left_ > 0) {
        --bulk_segments_left_;
    }
}

} // namespace uvrdma::detail::iwarp
