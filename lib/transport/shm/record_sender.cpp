#include "transport/shm/record_sender.hpp"

#include "base/errors.hpp"
#include "base/uncached_copy.hpp"

#include <algorithm>

namespace uvrdma::detail::shm {
namespace {

// The reader copies one piece out while the next is copied in.
constexpr std::size_t max_piece = 64 * kibibyte;
// It is enough for a frame's headers, by which the reader finds the place for the rest.
constexpr std::size_t min_piece = kibibyte;
// A ring grows to this many times the size of what is being sent.
constexpr std::size_t works_per_ring = 4;
// A peer that reads so much in one direction is not served from the caches.
constexpr std::size_t long_sweep = 32 * mebibyte;

} // namespace

std::size_t RecordSender::write_record() {
    const std::size_t space = write_next();
    if (ring_.is_misled()) throw protocol_error("claims a place in the ring where it cannot be");
    const bool has_just_filled = space == 0 && !was_full_;
    was_full_ = space == 0;
    growth_.note_written(space);
    if (has_just_filled) growth_.ask_for(2 * ring_.limit(), ring_.limit());
    return space;
}

std::size_t RecordSender::write_next() {
    if (const Responder::Answer* answer = responder_.next_answer()) return write_answer(answer->source.bytes);
    Work& work = responder_.next_work();
    if (is_answered(work.kind)) return write_request(work);
    return work.kind == WorkKind::write ? write_remotely(work) : write_message(work);
}

/// Returns how many more of `total` bytes fit behind a prefix, or nothing if the record has to wait.
std::optional<std::size_t> RecordSender::make_room(std::size_t prefix_size, std::size_t total) {
    const std::size_t left = total - responder_.offset();
    growth_.ask_for(works_per_ring * total, left);
    if (!ring_.make_room(prefix_size + std::min(left, min_piece))) return std::nullopt;
    return std::min({left, max_piece, ring_.max_body_size() - prefix_size});
}

std::size_t RecordSender::commit(const RecordHeader& header) {
    ring_.commit(header);
    return space_for(header.size);
}

void RecordSender::advance_work(std::size_t size) {
    if (WorkPtr finished = responder_.advance_work(size)) responder_.complete(std::move(finished));
}

std::size_t RecordSender::write_answer(Bytes source) {
    const std::optional<std::size_t> size = make_room(0, source.size());
    if (!size) return 0;
    const Bytes piece = source.subspan(responder_.offset(), *size);
    extend_sweep(piece);
    const std::size_t still_to_come = source.size() - responder_.offset() - piece.size();
    // Between cores that share no cache, taking the ring's lines back from the reader would halve a sweep's speed.
    if (sweep_size_ + still_to_come >= long_sweep && piece.size() >= min_piece) {
        copy_past_caches(ring_.body(), piece);
    } else {
        copy_bytes(ring_.body(), piece);
    }
    responder_.advance_answer(*size);
    return commit({RecordType::answer, *size});
}

void RecordSender::extend_sweep(Bytes piece) {
    const auto start = reinterpret_cast<std::uintptr_t>(piece.data());
    if (start < sweep_end_) sweep_size_ = 0;
    sweep_end_ = start + piece.size();
    sweep_size_ += piece.size();
}

std::size_t RecordSender::write_message(Work& work) {
    const std::size_t offset = responder_.offset();
    const std::optional<std::size_t> size = make_room(0, work.size());
    if (!size) return 0;
    const auto [head, body] = work.slice(offset, offset + *size);
    copy_bytes(ring_.body(), head);
    copy_bytes(ring_.body() + head.size(), body);
    const RecordType type = offset == 0 ? RecordType::message : RecordType::more;
    const std::size_t space = commit({type, *size, static_cast<std::uint32_t>(work.size())});
    advance_work(*size);
    return space;
}

std::size_t RecordSender::write_remotely(Work& work) {
    const std::size_t offset = responder_.offset();
    const std::uint64_t address = work.remote_address + offset;
    const std::optional<std::size_t> size = make_room(sizeof address, work.body.size());
    if (!size) return 0;
    std::memcpy(ring_.body(), &address, sizeof address);
    copy_bytes(ring_.body() + sizeof address, work.body.subspan(offset, *size));
    const std::size_t space = commit({RecordType::write, sizeof address + *size, work.rkey});
    advance_work(*size);
    return space;
}

std::size_t RecordSender::write_request(const Work& work) {
    if (!ring_.make_room(sizeof(Request))) return 0;
    RecordHeader header{RecordType::read, sizeof(Request), work.rkey};
    Request request{.address = work.remote_address, .value = work.body.size()};
    if (work.kind == WorkKind::atomic) {
        const auto& [value, expected] = work.operands();
        header.type = expected ? RecordType::compare_swap : RecordType::fetch_add;
        request.value = value;
        request.expected = expected.value_or(0);
    }
    std::memcpy(ring_.body(), &request, sizeof request);
    responder_.await_answer();
    return commit(header);
}

} // namespace uvrdma::detail::shm
