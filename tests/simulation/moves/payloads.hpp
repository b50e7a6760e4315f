#pragma once

// The many forms in which a program can hand over the same bytes.

#include "simulation/side.hpp"

namespace test {

using Parts = Gather<std::vector<Payload>, false>;

/// Cuts `size` bytes at random, mostly not at all. Each segment has the same offset on both sides.
std::vector<Segment> cut_into_segments(const Stage& stage, std::size_t size);
/// The most that the library may hold for a list of so many parts or segments.
std::size_t list_size(std::size_t count);

/// To be copied, or moved.
Payload make_payload(const Side& side, std::string_view bytes);
/// Cuts `bytes` into parts, each of which is copied, moved or borrowed. Adds what the library then holds to `held`.
Parts make_parts(const Side& side, std::string_view bytes, bool may_lend, Held& held);

} // namespace test
