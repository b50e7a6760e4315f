#include "endpoint/transfers.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

constexpr std::size_t max_piece = mebibyte;
constexpr std::size_t max_bytes_in_flight = 4 * mebibyte;
constexpr std::size_t max_works_in_flight = 128;

WorkKind work_for(Operation::Kind kind) {
    switch (kind) {
    case Operation::Kind::send: return WorkKind::send;
    case Operation::Kind::write: return WorkKind::write;
    case Operation::Kind::atomic: return WorkKind::atomic;
    case Operation::Kind::foreign: return WorkKind::foreign;
    default: return WorkKind::read;
    }
}

bool is_fence(const Operation& operation) {
    return work_for(operation.kind) == WorkKind::read && operation.bytes.empty();
}

WorkPtr next_work_of(Operation& operation, const LinkFacts& link) {
    const WorkKind kind = work_for(operation.kind);
    WorkPtr work = make_work(kind, kind == WorkKind::atomic ? sizeof(AtomicOperands) : 0);
    if (kind == WorkKind::atomic) new (work->head_data()) AtomicOperands(AtomicState::of(operation).operands);
    work->owner = &operation;
    work->has_immediate = operation.immediate.has_value();
    work->immediate = operation.immediate.value_or(0);
    work->body = operation.rest(work->may_split() ? std::min(max_piece, link.max_transfer) : SIZE_MAX);
    work->remote_address = operation.remote_address + operation.posted;
    work->rkey = operation.rkey;
    return work;
}

} // namespace

void Transfers::add(OperationPtr operation) {
    if (operation->kind == Operation::Kind::write) ++writes_added_;
    waiting_.push(std::move(operation));
}

/// Looks once for each operation, or for a gather once for each extent.
void Transfers::find_registration(Link& link, Operation& operation, WorkKind kind) {
    const bool has_looked = operation.is_gather() ? operation.posted != 0 : operation.has_begun;
    if (has_looked) return;
    operation.has_begun = true;
    if (operation.registration) operation.extents->keep(std::move(operation.registration)); // earlier works need it

    const std::size_t size = operation.is_batch() ? operation.size() : operation.bytes.size();
    if (!link.wants_registration(kind, size)) return;
    const Bytes range = operation.is_batch() ? operation.extents->common_range : operation.bytes;
    operation.registration = memory_.find(range, link.domain(), kind == WorkKind::read);
}

bool Transfers::may_post(const Operation& operation, const LinkFacts& link) const {
    if (works_in_flight_ >= max_works_in_flight || bytes_in_flight_ >= max_bytes_in_flight) return false;
    if (is_answered(work_for(operation.kind)) && reads_in_flight_ >= link.max_reads) return false;
    return !open_reads_.could_see(operation);
}

bool Transfers::post_piece(Link& link, Operation& operation) {
    const LinkFacts& facts = link.facts();
    if (!may_post(operation, facts)) return false;

    WorkPtr work = next_work_of(operation, facts);
    const WorkKind kind = work->kind;
    const std::size_t size = work->body.size();
    if (is_fence(operation) && !link.try_make_fence(*work)) return false;
    const bool is_fetch = operation.kind == Operation::Kind::fetch;
    work->whole_size = is_fetch ? fetched_message_size_ : operation.bytes.size();
    work->owns_sink = is_fetch;
    find_registration(link, operation, kind);
    work->registration = operation.registration.get();

    open_reads_.add(operation, *work);
    ++works_in_flight_;
    if (is_answered(kind)) ++reads_in_flight_;
    bytes_in_flight_ += work->body.size();
    ++operation.pending;
    operation.advance(size);
    link.post(std::move(work));

    if (operation.is_posted()) {
        if (operation.kind == Operation::Kind::write) ++writes_posted_;
        if (operation.kind == Operation::Kind::send) traffic_.count_sent(operation.size());
        posted_.push(waiting_.pop());
    }
    return true;
}

void Transfers::on_complete(const Work& work) {
    open_reads_.remove(work);
    --works_in_flight_;
    if (is_answered(work.kind)) --reads_in_flight_;
    bytes_in_flight_ -= work.body.size();
}

void Transfers::stop(OperationQueue& unfinished) {
    open_reads_.clear();
    unfinished.append(posted_);
    unfinished.append(waiting_);
}

} // namespace uvrdma::detail
