#include "transport/responder.hpp"

#include <atomic>

namespace uvrdma::detail {
namespace {

std::errc cause_of(Denial denial) {
    const bool breaks_protocol = denial == Denial::misaligned || denial == Denial::too_many_reads;
    return breaks_protocol ? std::errc::protocol_error : std::errc::permission_denied;
}

/// Acts on `target` as one step for all threads, and returns its old value.
std::uint64_t apply_atomically(const AtomicChange& change, std::uint64_t& target) {
    const std::atomic_ref shared(target);
    const std::uint64_t mask = change.value_mask;
    std::uint64_t old = shared.load();
    while (true) {
        std::uint64_t next = 0;
        if (change.expected) {
            const bool is_as_expected = ((old ^ *change.expected) & change.expected_mask) == 0;
            if (!is_as_expected) return old;
            next = (old & ~mask) | (change.value & mask);
        } else {
            // The masked bits are added by exclusive or, which drops their carries.
            next = ((old & ~mask) + (change.value & ~mask)) ^ ((old ^ change.value) & mask);
        }
        if (shared.compare_exchange_weak(old, next)) return old;
    }
}

} // namespace

const char* describe(Denial denial) {
    switch (denial) {
    case Denial::wrong_key: return "used a key that is wrong or revoked";
    case Denial::no_right: return "accessed a region without the right to";
    case Denial::wraps_around: return "used an address that wraps around";
    case Denial::out_of_bounds: return "reached outside a region";
    case Denial::shared_key: return "tried to invalidate a key that is not its alone";
    case Denial::misaligned: return "sent a misaligned atomic";
    default: return "has too many reads outstanding";
    }
}

Denied::Denied(Denial why, WorkKind kind)
    : Error(cause_of(why), std::string("the peer ") + describe(why)), denial(why), request(kind) {}

Grant Responder::grant(WorkKind request, std::uint32_t key, std::uint64_t address, std::uint64_t size) const {
    if (size == 0) return {}; // its key must not be checked (RFC 5040 section 5.2.1, RFC 5041 section 5.2)
    std::shared_ptr<const Exposure> exposure = keys_.find(key);
    if (!exposure) throw Denied(Denial::wrong_key, request);
    if (request != WorkKind::write && !exposure->rights.remote_read) throw Denied(Denial::no_right, request);
    if (request != WorkKind::read && !exposure->rights.remote_write) throw Denied(Denial::no_right, request);
    const std::uint64_t end = address + size;
    if (end < address) throw Denied(Denial::wraps_around, request);
    if (address < exposure->address || end > exposure->address + exposure->bytes.size()) {
        throw Denied(Denial::out_of_bounds, request);
    }
    // The address in a key is aligned as its memory is.
    if (request == WorkKind::atomic && address % size != 0) throw Denied(Denial::misaligned, request);
    const Bytes bytes = exposure->bytes.subspan(address - exposure->address, size);
    return {std::move(exposure), bytes};
}

Responder::Answer& Responder::add_answer(Grant source, ReturnAddress to) {
    if (answers_owed_ >= max_peers_reads) throw Denied(Denial::too_many_reads, WorkKind::read);
    answers_.push(std::make_unique<Answer>(Answer{{}, nullptr, to, std::move(source)}));
    ++answers_owed_;
    return *answers_.back();
}

void Responder::serve_read(std::uint32_t key, std::uint64_t address, std::uint64_t size, ReturnAddress to) {
    add_answer(grant(WorkKind::read, key, address, size), to);
}

void Responder::serve_atomic(std::uint32_t key, std::uint64_t address, const AtomicChange& change, ReturnAddress to) {
    Answer& answer = add_answer(grant(WorkKind::atomic, key, address, sizeof(std::uint64_t)), to);
    answer.old_value = apply_atomically(change, *reinterpret_cast<std::uint64_t*>(answer.source.target()));
    answer.source = {.bytes = std::as_bytes(std::span(&*answer.old_value, 1))};
}

void Responder::invalidate(std::uint32_t key, std::uint64_t serial) {
    const std::shared_ptr<const Exposure> exposure = keys_.find(key);
    if (!exposure) throw Denied(Denial::wrong_key, WorkKind::send);
    if (exposure->holder != serial) throw Denied(Denial::shared_key, WorkKind::send);
    keys_.revoke(key);
}

void Responder::post_signal(WorkKind kind) {
    WorkPtr work = make_work(kind);
    work->owner = this;
    work->rkey = rkey_of_nothing;
    post(std::move(work));
}

void Responder::complete(WorkPtr work) {
    if (work->owner != this) events_->on_complete(std::move(work));
}

// Answers and work take turns, a whole one each: siw cannot have a write and an answer interleaved.
const Responder::Answer* Responder::next_answer() const {
    const bool is_turn_of_answers = offset_ != 0 ? was_answering_ : !was_answering_ || !can_start_work();
    const Answer* answer = is_turn_of_answers ? answers_.front() : nullptr;
    if (answer) check_not_revoked(answer->source.exposure, WorkKind::read);
    return answer;
}

void Responder::advance_answer(std::size_t size) {
    was_answering_ = true;
    offset_ += size;
    if (offset_ < answers_.front()->source.bytes.size()) return;
    offset_ = 0;
    answers_.pop();
    --answers_owed_;
}

WorkPtr Responder::advance_work(std::size_t size) {
    was_answering_ = false;
    offset_ += size;
    if (offset_ < next_work().size()) return nullptr;
    offset_ = 0;
    return works_.pop();
}

void Responder::await_answer() {
    was_answering_ = false;
    reads_.push(works_.pop());
    ++started_reads_;
}

void Responder::drop_output() {
    reads_.append(works_);
    answers_.clear();
    offset_ = 0;
}

void Responder::note_filled(std::size_t size, bool is_last) {
    filled_ += size;
    if (!is_last) return;
    filled_ = 0;
    ++finished_reads_;
    complete(reads_.pop());
}

} // namespace uvrdma::detail
