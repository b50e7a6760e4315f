#include "simulation/moves/payloads.hpp"

namespace test {

std::vector<Segment> cut_into_segments(const Stage& stage, std::size_t size) {
    std::vector<Segment> segments;
    std::size_t offset = 0;
    for (std::size_t cuts = stage.dice.one_in(3) ? stage.dice.size(3) : 0; cuts > 0; --cuts) {
        segments.push_back({offset, offset, std::min(stage.draw_size(), size - offset)});
        offset += segments.back().size;
    }
    segments.push_back({offset, offset, size - offset});
    return segments;
}

std::size_t list_size(std::size_t count) {
    return 32 * count;
}

Payload make_payload(const Side& side, std::string_view bytes) {
    const std::size_t way = side.stage.dice.below(3);
    if (way == 0) return bytes;
    if (way == 1) return std::string(bytes);
    Buffer buffer = side.session.allocate(bytes.size());
    std::ranges::copy(bytes_of(bytes), buffer.data());
    return buffer;
}

Parts make_parts(const Side& side, std::string_view bytes, bool may_lend, Held& held) {
    constexpr std::size_t longest_copied_loan = 2 * KiB;
    const std::vector<Segment> segments = cut_into_segments(side.stage, bytes.size());
    const bool is_gather = segments.size() > 1;
    if (is_gather) held.most += list_size(segments.size());
    Parts parts;
    for (const Segment& segment : segments) {
        const std::string_view part = bytes.substr(segment.local, segment.size);
        const bool is_lent = may_lend && side.stage.dice.one_in(3);
        parts.parts.push_back(is_lent ? Payload(borrow(part)) : make_payload(side, part));
        if (!is_lent) held.least += part.size();
        if (!is_lent || (is_gather && part.size() <= longest_copied_loan)) held.most += part.size();
    }
    return parts;
}

} // namespace test
