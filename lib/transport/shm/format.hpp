#pragma once

// The layout of the shared memory, in the host's byte order. doc/protocol.md has the format.

#include "base/bytes.hpp"

#include <atomic>

namespace uvrdma::detail::shm {

/// The file is two rings. The client writes to the first, and the server to the second.
constexpr std::size_t ring_size = mebibyte;
constexpr std::size_t file_size = 2 * ring_size;
/// A writer uses only so much of its ring, until it has more to send.
constexpr std::size_t resting_size = 8 * kibibyte;

constexpr std::size_t line_size = 64;
constexpr std::size_t header_size = sizeof(std::uint64_t);
constexpr std::size_t max_reads = 128;
/// A reader publishes its position whenever it has moved so far.
constexpr std::size_t max_unpublished = 2 * kibibyte;

static_assert(std::atomic_ref<std::uint64_t>::is_always_lock_free, "a lock would not reach the other process");

/// The start of a ring. Each side has a pair of cache lines that the other seldom needs.
struct Control {
    alignas(2 * line_size) std::uint32_t reader_sleeps;
    std::uint32_t fault; ///< Why the writer has ended the connection.
    alignas(2 * line_size) std::uint64_t read_position;
    std::uint32_t writer_sleeps;
};

constexpr std::size_t first_offset = sizeof(Control);

/// A position counts whole rings for the laps so far, and then the offset.
constexpr std::uint64_t position_of(std::uint64_t lap, std::size_t offset) {
    return lap * ring_size + offset;
}

/// What a record with `size` bytes behind its header takes of the ring.
constexpr std::size_t space_for(std::size_t size) {
    return (header_size + size + line_size - 1) / line_size * line_size;
}

enum class RecordType : std::uint8_t {
    none = 0,
    wrap = 1,         ///< The next record is at the start of the ring.
    message = 2,      ///< The start of a message, whose whole size is the argument.
    more = 3,         ///< Its next bytes.
    write = 4,        ///< An address and the bytes for it. This type and the next three have a key as the argument.
    read = 5,         ///< A Request, whose value is the size.
    fetch_add = 6,    ///< A Request.
    compare_swap = 7, ///< A Request.
    answer = 8,       ///< The next bytes for the oldest read or atomic.
};

struct RecordHeader {
    /// The lap's low bits keep a reader from going round and round in old records.
    static constexpr std::uint64_t lap_mask = 0xf;

    RecordType type = RecordType::none;
    std::size_t size = 0;
    std::uint32_t argument = 0;

    std::uint64_t encode(std::uint64_t lap) const {
        return static_cast<std::uint64_t>(type) | (lap & lap_mask) << 4 | size << 8 | std::uint64_t{argument} << 32;
    }
    static RecordHeader decode(std::uint64_t word) {
        return {static_cast<RecordType>(word & 0xf), (word >> 8) & 0xffffff, static_cast<std::uint32_t>(word >> 32)};
    }
    static bool is_of_lap(std::uint64_t word, std::uint64_t lap) {
        return ((word >> 4) & lap_mask) == (lap & lap_mask);
    }
};

struct Request {
    std::uint64_t address = 0;
    std::uint64_t value = 0;
    std::uint64_t expected = 0;
};

/// One ring in memory. The peer can change any of it at any time.
class Ring {
public:
    explicit Ring(std::byte* start) : start_(start) {}

    std::byte* at(std::size_t offset) const { return start_ + offset; }
    auto header_at(std::size_t offset) const { return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(at(offset))); }
    auto reader_sleeps() const { return std::atomic_ref(control().reader_sleeps); }
    auto writer_sleeps() const { return std::atomic_ref(control().writer_sleeps); }
    auto read_position() const { return std::atomic_ref(control().read_position); }
    auto fault() const { return std::atomic_ref(control().fault); }

private:
    Control& control() const { return *reinterpret_cast<Control*>(start_); }

    std::byte* start_;
};

/// Copies bytes that will be interpreted. The barrier stops the compiler from reading the ring again in place of the
/// copy, which would let the peer change a value after it was checked.
inline void copy_out(void* target, Bytes in_ring) {
    copy_bytes(static_cast<std::byte*>(target), in_ring);
    std::atomic_signal_fence(std::memory_order_seq_cst);
}

} // namespace uvrdma::detail::shm
