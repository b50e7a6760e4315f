#include "transport/shm/record_sender.hpp"

#include "transport/shm/fault.hpp"

#include <algorithm>

namespace uvrdma::detail::shm {
namespace {

// The reader copies one piece out while the next is copied in.
constexpr std::size_t max_piece = 64 * kibibyte;
// It is enough for a frame's headers, by which the reader finds the place for the rest.
constexpr std::size_t min_piece = kibibyte;
// A ring grows to this many times the size of what is being sent.
constexpr std::size_t works_per_ring = 4;

} // namespace

void RecordSender::answer_read(KeyTable::Slice source) {
    add_answer().source = std::move(source);
}

void RecordSender::answer_atomic(std::uint64_t old_value) {
    Answer& answer = add_answer();
    answer.old_value = old_value;
    answer.source.bytes = std::as_bytes(std::span(&answer.old_value, 1));
}

RecordSender::Answer& RecordSender::add_answer() {
    if (answers_owed_ == max_reads) throw Violation("has too many reads outstanding");
    answers_.push(std::make_unique<Answer>());
    ++answers_owed_;
    return *answers_.back();
}

std::size_t RecordSender::write_record() {
    const std::size_t space = write_next();
    if (ring_.is_misled()) throw Violation("claims a place in the ring where it cannot be");
    const bool has_just_filled = space == 0 && !was_full_;
    was_full_ = space == 0;
    if (has_just_filled) growth_.ask_for(2 * ring_.limit());
    return space;
}

std::size_t RecordSender::write_next() {
    if (offset_ == 0) {
        // Answers and work take turns, a whole one each. One that found the ring full keeps its turn.
        const bool is_turn_of_answers = was_full_ ? is_answering_ : !is_answering_;
        is_answering_ = !answers_.empty() && (works_.empty() || is_turn_of_answers);
    }
    if (is_answering_) return write_answer();
    Work& work = *works_.front();
    if (is_answered(work.kind)) return write_request(work);
    return work.kind == WorkKind::write ? write_remotely(work) : write_message(work);
}

/// Returns how many more of `total` bytes fit behind a prefix, or nothing if the record has to wait.
std::optional<std::size_t> RecordSender::make_room(std::size_t prefix_size, std::size_t total) {
    growth_.ask_for(works_per_ring * total);
    const std::size_t left = total - offset_;
    if (!ring_.make_room(prefix_size + std::min(left, min_piece))) return std::nullopt;
    return std::min({left, max_piece, ring_.max_body_size() - prefix_size});
}

std::size_t RecordSender::commit(const RecordHeader& header) {
    ring_.commit(header);
    return space_for(header.size);
}

/// Returns whether all `total` bytes are in the ring now.
bool RecordSender::advance(std::size_t size, std::size_t total) {
    offset_ += size;
    if (offset_ < total) return false;
    offset_ = 0;
    return true;
}

std::size_t RecordSender::write_answer() {
    const KeyTable::Slice& source = answers_.front()->source;
    if (source.exposure && source.exposure->revoked) throw Violation(Denial::wrong_key);
    const std::optional<std::size_t> size = make_room(0, source.bytes.size());
    if (!size) return 0;
    copy_bytes(ring_.body(), source.bytes.subspan(offset_, *size));
    if (advance(*size, source.bytes.size())) {
        answers_.pop();
        --answers_owed_;
    }
    return commit({RecordType::answer, *size});
}

std::size_t RecordSender::write_message(Work& work) {
    const std::optional<std::size_t> size = make_room(0, work.size());
    if (!size) return 0;
    const auto [head, body] = work.slice(offset_, offset_ + *size);
    copy_bytes(ring_.body(), head);
    copy_bytes(ring_.body() + head.size(), body);
    const RecordType type = offset_ == 0 ? RecordType::message : RecordType::more;
    const std::size_t space = commit({type, *size, static_cast<std::uint32_t>(work.size())});
    if (advance(*size, work.size())) events_.on_complete(works_.pop());
    return space;
}

std::size_t RecordSender::write_remotely(Work& work) {
    const std::uint64_t address = work.remote_address + offset_;
    const std::optional<std::size_t> size = make_room(sizeof address, work.body.size());
    if (!size) return 0;
    std::memcpy(ring_.body(), &address, sizeof address);
    copy_bytes(ring_.body() + sizeof address, work.body.subspan(offset_, *size));
    const std::size_t space = commit({RecordType::write, sizeof address + *size, work.rkey});
    if (advance(*size, work.body.size())) events_.on_complete(works_.pop());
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
    reads_.push(works_.pop());
    return commit(header);
}

} // namespace uvrdma::detail::shm
