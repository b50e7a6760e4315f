#include "endpoint/transfers.hpp"

#include "endpoint/counting.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

constexpr std::size_t max_piece = mebibyte;
constexpr std::size_t max_bytes_in_flight = 4 * mebibyte;
constexpr std::size_t max_works_in_flight = 128;
// Up to here a copy is cheaper than looking for a registration.
constexpr std::size_t max_copied = 4 * kibibyte;

WorkKind work_for(Operation::Kind kind) {
    switch (kind) {
    case Operation::Kind::send: return WorkKind::send;
    case Operation::Kind::write: return WorkKind::write;
    case Operation::Kind::atomic: return WorkKind::atomic;
    case Operation::Kind::foreign: return WorkKind::foreign;
    default: return WorkKind::read;
    }
}

} // namespace

void Transfers::add(OperationPtr operation) {
    if (operation->kind == Operation::Kind::write) ++writes_added_;
    waiting_.push(std::move(operation));
}

void Transfers::nudge(Link& link) {
    WorkPtr work = make_work(WorkKind::write);
    work->rkey = 1; // an empty write needs no key, but some adapters reserve 0
    ++works_in_flight_;
    link.post(std::move(work));
}

void Transfers::find_registration(Link& link, Operation& operation, bool is_read) {
    if (operation.bytes.size() <= max_copied) return;
    const Rights needed{.local_write = is_read, .remote_write = is_read && link.facts().reads_need_remote_write};
    operation.registration = memory_.find(operation.bytes, link.domain(), needed).registration;
}

bool Transfers::post_piece(Link& link, Operation& operation) {
    const LinkFacts& facts = link.facts();
    const WorkKind kind = work_for(operation.kind);
    const bool is_read = kind == WorkKind::read;
    if (works_in_flight_ >= max_works_in_flight || bytes_in_flight_ >= max_bytes_in_flight) return false;
    const bool is_fence = is_read && operation.bytes.empty();
    if (is_answered(kind) && reads_in_flight_ >= facts.max_reads) return false;
    if (is_fence && awaits_landmark_) return false;

    WorkPtr work = make_work(kind, kind == WorkKind::atomic ? sizeof(AtomicOperands) : 0);
    if (kind == WorkKind::atomic) new (work->head_data()) AtomicOperands(AtomicState::of(operation).operands);
    work->owner = &operation;
    work->body = operation.bytes.subspan(operation.posted);
    if (is_read || kind == WorkKind::write) {
        work->body = work->body.first(std::min({work->body.size(), max_piece, facts.max_transfer}));
    }
    work->remote_address = operation.remote_address + operation.posted;
    work->rkey = operation.rkey;
    operation.posted += work->body.size();
    if (is_fence) make_fence(*work, peers_landmark, fence_sink_);
    if (facts.pins_memory && kind != WorkKind::foreign && !operation.has_begun) {
        operation.has_begun = true;
        find_registration(link, operation, is_read);
    }
    if (operation.registration) work->lkey = operation.registration->lkey;

    ++works_in_flight_;
    if (is_answered(kind)) ++reads_in_flight_;
    bytes_in_flight_ += work->body.size();
    ++operation.pending;
    link.post(std::move(work));

    if (operation.posted == operation.bytes.size()) {
        if (operation.kind == Operation::Kind::write) ++writes_posted_;
        if (operation.kind == Operation::Kind::send) count_sent(counters_, operation.bytes);
        posted_.push(waiting_.pop());
    }
    return true;
}

void Transfers::on_complete(const Work& work) {
    --works_in_flight_;
    if (is_answered(work.kind)) --reads_in_flight_;
    bytes_in_flight_ -= work.body.size();
}

void Transfers::stop(OperationQueue& unfinished) {
    unfinished.append(posted_);
    unfinished.append(waiting_);
}

} // namespace uvrdma::detail
