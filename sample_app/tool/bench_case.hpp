#pragma once

#include "bench_protocol.hpp"

#include <algorithm>
#include <random>

namespace tool {

/// One measurement, which gives one row of the report.
struct BenchCase {
    Operation operation = Operation::send;
    bool is_latency = false;
    bool verifies = false;
    std::size_t size = 1;          ///< Of the whole operation, of each segment of a batch, or of a gathered body.
    std::size_t segment_count = 0; ///< Unless it is 0, each write or read is a batch.
    std::size_t header_size = 0;   ///< Unless it is 0, each message is gathered from a header and a body.

    bool is_batch() const { return segment_count != 0; }
    bool is_gathered() const { return header_size != 0; }

    /// The bytes that one operation moves.
    std::uint64_t total_size() const { return is_batch() ? segment_count * size : header_size + size; }

    /// The server need not know of a batch, because the segments cover all of its memory.
    BenchRequest request() const { return {operation, is_latency, verifies, total_size(), is_gathered()}; }

    /// Lists the segments of a batch, in an order that is shuffled but the same in every run. Their order in the
    /// server's memory is the reverse of that in the client's, so no segment continues another on both sides, and
    /// none can be merged.
    std::vector<Segment> list_segments() const {
        std::vector<Segment> segments;
        segments.reserve(segment_count);
        for (std::size_t index = 0; index < segment_count; ++index) {
            segments.push_back({.local = index * size, .remote = (segment_count - 1 - index) * size, .size = size});
        }
        std::shuffle(segments.begin(), segments.end(), std::mt19937());
        return segments;
    }
};

} // namespace tool
