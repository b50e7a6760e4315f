#include "transport/verbs/send_queue.hpp"

#include "transport/verbs/failures.hpp"

namespace uvrdma::detail::verbs {
namespace {

// A shorter piece is copied, however long its transfer is.
constexpr std::size_t min_registered_size = 128 * kibibyte;
// siw sends an unsignalled request of a page or more without copying it, and no later completion covers that.
constexpr std::size_t min_always_signalled_size = 4 * kibibyte;

ibv_wr_opcode opcode_of(const Work& work) {
    if (work.kind == WorkKind::send) return work.has_immediate ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND;
    if (work.kind == WorkKind::write) return work.has_immediate ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
    return work.kind == WorkKind::end_loan ? IBV_WR_LOCAL_INV : IBV_WR_RDMA_READ;
}

/// Returns null for the rarer requests that only the escape hatch can post.
std::optional<ibv_wc_opcode> completion_for(ibv_wr_opcode opcode) {
    switch (opcode) {
    case IBV_WR_SEND:
    case IBV_WR_SEND_WITH_IMM:
    case IBV_WR_SEND_WITH_INV: return IBV_WC_SEND;
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM: return IBV_WC_RDMA_WRITE;
    case IBV_WR_RDMA_READ: return IBV_WC_RDMA_READ;
    case IBV_WR_ATOMIC_CMP_AND_SWP: return IBV_WC_COMP_SWAP;
    case IBV_WR_ATOMIC_FETCH_AND_ADD: return IBV_WC_FETCH_ADD;
    default: return std::nullopt;
    }
}

void make_atomic(ibv_send_wr& request, const Work& work) {
    const auto& [value, expected] = work.operands();
    request.opcode = expected ? IBV_WR_ATOMIC_CMP_AND_SWP : IBV_WR_ATOMIC_FETCH_AND_ADD;
    request.wr.atomic = {work.remote_address, expected.value_or(value), value, work.rkey};
}

ibv_sge piece_at(std::uint64_t address, std::size_t size, std::uint32_t lkey) {
    return {address, static_cast<std::uint32_t>(size), lkey};
}

ibv_sge piece_at(Bytes bytes, std::uint32_t lkey) {
    return piece_at(reinterpret_cast<std::uintptr_t>(bytes.data()), bytes.size(), lkey);
}

/// cxgb4 makes one request of such a chain, and then fetches the write's bytes as if they were registered.
bool would_be_fused(const ibv_send_wr& first, const ibv_send_wr& second) {
    constexpr std::uint32_t fused_size = 16;
    const bool is_inline_write = first.opcode == IBV_WR_RDMA_WRITE && (first.send_flags & IBV_SEND_INLINE) != 0;
    const bool is_send = second.opcode == IBV_WR_SEND || second.opcode == IBV_WR_SEND_WITH_INV;
    return is_inline_write && is_send && second.num_sge == 1 && second.sg_list->length == fused_size;
}

void post_requests(ibv_qp* qp, ibv_send_wr& first) {
    ibv_send_wr* failed = nullptr;
    if (const int error = ibv_post_send(qp, &first, &failed)) throw describe_failed_post(error, "ibv_post_send");
}

/// Null for a keyless link, which is in another domain.
Staging* staging_for(Device& device, const ChunkPool& links_pool) {
    return &links_pool.origin().domain == &device.domain() ? &device.staging() : nullptr;
}

} // namespace

SendQueue::SendQueue(Device& device, ChunkPool& links_pool, const QueuePair& queues, LinkEvents& events,
                     bool confirms_all)
    : device_(device), qp_(queues.get()), events_(&events), depth_(queues.capacity().max_send_wr),
      inline_size_(std::min(queues.capacity().max_inline_data, max_inline_size)), confirms_all_(confirms_all),
      is_iwarp_(device.is_iwarp()), can_read_in_place_(most_pieces(device) > 1 && queues.capacity().max_send_sge > 1),
      own_sinks_(make_own_sinks(device, links_pool)), outgoing_(links_pool, staging_for(device, links_pool)),
      read_sinks_(own_sinks_ ? Stager(own_sinks_->first_chunk, &own_sinks_->staging) : outgoing_) {
    lone_send_.sg_list = &lone_piece_;
    lone_send_.num_sge = 1;
    lone_send_.opcode = IBV_WR_SEND;
}

std::unique_ptr<SendQueue::OwnSinks> SendQueue::make_own_sinks(Device& device, const ChunkPool& links_pool) {
    if (!device.is_iwarp() || !staging_for(device, links_pool)) return nullptr; // a keyless link makes no reads
    const Rights rights{.local_write = true, .remote_write = true};
    return std::make_unique<OwnSinks>(ChunkPool::Origin{links_pool.origin().loop, device.domain(), rights});
}

std::size_t SendQueue::registered_bytes() const {
    const std::size_t for_sinks = own_sinks_ ? own_sinks_->first_chunk.registered_bytes() : 0;
    return for_sinks + outgoing_.staged_bytes() + read_sinks_.staged_bytes() + pinned_bytes_;
}

// On iWARP the sink of a read is one piece, and the peer can write to it as it likes. So it is always staging there.
std::size_t SendQueue::most_pieces(const Device& device) {
    return !device.is_iwarp() && device.limits().max_sge_rd > 1 ? 2 : 1;
}

void SendQueue::post_own(WorkPtr work) {
    work->owner = this;
    if (is_answered(work->kind)) is_probing_ = true;
    post(std::move(work));
}

void SendQueue::post_binding(const ibv_send_wr& request) {
    WorkPtr work = make_work(WorkKind::foreign, sizeof request);
    std::memcpy(work->head_data(), &request, sizeof request);
    work->body = {work->head_data(), sizeof request};
    post_own(std::move(work));
}

void SendQueue::push() {
    while (!waiting_.empty() && has_free_slot()) {
        if (!add_request(*waiting_.front())) break;
        if (chain_length_ == SendChain::max_length) post_chain();
    }
    if (chain_length_ > 0) post_chain();
}

SendQueue::Plan SendQueue::plan_for(const Work& work) const {
    if (work.kind == WorkKind::foreign) return work.owner == this ? Plan::bind : Plan::foreign;
    if (work.kind == WorkKind::end_loan) return Plan::invalidate;
    const std::size_t size = work.size();
    const bool is_one_piece = work.head_size == 0 || work.body.empty();
    const bool fits_inline = size != 0 && size <= inline_size_ && is_one_piece;
    if (fits_inline && !is_answered(work.kind)) return Plan::put_inline;
    const bool can_read_in_place = work.owns_sink ? !is_iwarp_ : can_read_in_place_;
    const bool must_stage_answer = is_answered(work.kind) && (!can_read_in_place || size <= ReadMarks::size);
    if (must_stage_answer || offset_ != 0) return Plan::copy;
    if (work.registration) return Plan::use_registration;
    if (size <= outgoing_.own_chunk_size()) return Plan::copy;
    if (!work.may_split()) return size <= large_chunk_size ? Plan::copy_or_register : Plan::must_register;
    return size >= min_registered_size && pays_to_register(work.whole_size) ? Plan::register_or_copy : Plan::copy;
}

/// Chains a request for all of `work`, or for its next part. Returns false if the work has to wait for a completion.
bool SendQueue::add_request(Work& work) {
    switch (plan_for(work)) {
    case Plan::foreign: add_foreign(work); break;
    case Plan::bind: return add_binding(work);
    case Plan::invalidate: add_invalidation(work); break;
    case Plan::put_inline: add_inline(work); break;
    case Plan::copy: return add_staged(work);
    case Plan::use_registration: return add_in_place(work, nullptr);
    case Plan::register_or_copy: return add_registered_or_staged(work);
    case Plan::copy_or_register: return add_staged(work) || add_registered(work);
    case Plan::must_register: return add_registered(work);
    }
    return true;
}

RegistrationPtr SendQueue::register_body(const Work& work, Need need) {
    return device_.domain().register_memory(work.body, {.local_write = work.kind == WorkKind::read}, need);
}

bool SendQueue::add_registered(Work& work) {
    if (auto registration = register_body(work, Need::optional)) return add_in_place(work, std::move(registration));
    if (first_ != next_) return false; // an earlier request may free locked memory
    return add_in_place(work, register_body(work, Need::essential));
}

bool SendQueue::add_registered_or_staged(Work& work) {
    if (auto registration = register_body(work, Need::optional)) return add_in_place(work, std::move(registration));
    // Earlier requests will free locked memory. With only one of them, the device would be idle meanwhile.
    if (pinned_bytes_ > work.size()) return false;
    return add_staged(work);
}

void SendQueue::add_inline(Work& work) {
    const Bytes bytes = work.body.empty() ? work.head() : work.body;
    append_to_chain(work, piece_at(bytes, 0), IBV_SEND_INLINE);
    copied_.push(waiting_.pop());
}

/// Without a `registration`, it uses the work's own.
bool SendQueue::add_in_place(Work& work, RegistrationPtr registration) {
    const bool is_read = work.kind == WorkKind::read;
    const bool stages_end = is_read && !work.owns_sink;
    const std::size_t size = is_read ? ReadMarks::size_to_request(work.size(), work.size()) : work.size();
    Chunk end = stages_end ? read_sinks_.take(ReadMarks::size) : Chunk();
    if (stages_end && !end) return false;

    const auto& region = static_cast<const MemoryRegion&>(registration ? *registration : *work.registration);
    const ibv_sge piece = piece_at(region.address_of(work.body), size, region.lkey);
    Request& request = append_to_chain(work, piece, IBV_SEND_SIGNALED);
    if (stages_end) {
        ibv_send_wr& posted = chain_.requests[chain_length_ - 1];
        posted.sg_list[0] = piece_at(piece.addr, size - ReadMarks::size, piece.lkey);
        posted.sg_list[1] = piece_at(end.address(), ReadMarks::size, end.lkey());
        posted.num_sge = 2;
    }
    if (is_read) mark_answer(request, std::move(end), MutableBytes(work.sink(), size).last(ReadMarks::size));
    if (registration) pinned_bytes_ += size;
    request.registration = std::move(registration);
    if (size < work.size()) {
        offset_ = size; // the rest is staged
    } else {
        request.work = waiting_.pop();
    }
    return true;
}

bool SendQueue::add_staged(Work& work) {
    const bool is_read = is_answered(work.kind);
    Stager& stager = is_read ? read_sinks_ : outgoing_;
    const std::size_t rest = work.size() - offset_;
    Chunk chunk = stager.take(rest);
    if (!chunk) return false;
    const std::size_t size = is_read ? ReadMarks::size_to_request(rest, chunk.size()) : std::min(rest, chunk.size());
    if (!work.may_split() && size < rest) {
        stager.give_back(chunk);
        return false;
    }
    if (!is_read) {
        copy_bytes(chunk.data(), work.head());
        copy_bytes(chunk.data() + work.head_size, work.body.subspan(offset_, size - work.head_size));
    }

    // A send or write can overtake a read on siw, so each read needs a completion of its own.
    const bool is_signalled = is_read || size >= min_always_signalled_size;
    Request& request =
        append_to_chain(work, piece_at(chunk.address(), size, chunk.lkey()), is_signalled ? IBV_SEND_SIGNALED : 0);
    if (is_read) {
        mark_answer(request, std::move(chunk), {work.sink() + offset_, size});
    } else {
        request.chunk = std::move(chunk);
    }
    if (work.kind == WorkKind::atomic) {
        make_atomic(chain_.requests[chain_length_ - 1], work);
        request.opcode = chain_.requests[chain_length_ - 1].opcode;
    }
    must_signal_chain_ = true; // only a completion frees a chunk
    if (size < rest) {
        offset_ += size;
        return true;
    }
    offset_ = 0;
    if (is_read) {
        request.work = waiting_.pop();
    } else {
        copied_.push(waiting_.pop());
    }
    return true;
}

/// `request` is the newest one.
void SendQueue::mark_answer(Request& request, Chunk chunk, MutableBytes sink) {
    request.chunk = std::move(chunk);
    request.sink = sink;
    marks_.put(request.answer(), next_ - 1);
}

void SendQueue::add_foreign(Work& work) {
    Request& request = append_to_chain(work, {}, IBV_SEND_SIGNALED);
    ibv_send_wr& posted = chain_.requests[chain_length_ - 1];
    const std::uint64_t id = posted.wr_id;
    std::memcpy(&posted, work.body.data(), sizeof posted);
    posted.wr_id = id;
    posted.send_flags |= IBV_SEND_SIGNALED;
    request.opcode = posted.opcode;
    for (const ibv_sge& piece : std::span(posted.sg_list, static_cast<std::size_t>(posted.num_sge))) {
        request.size += piece.length;
    }
    request.work = waiting_.pop();
}

// When rxe sends a lost packet again, it also repeats each binding behind it, which then fails. So a binding waits
// until nothing before it can be lost.
bool SendQueue::add_binding(Work& work) {
    if (!has_unfinished_transfer()) {
        add_foreign(work);
        must_signal_chain_ = true; // so that the next binding need not ask about this one's offer
        return true;
    }
    if (!slot(next_ - 1).awaits_completion && next_ > completed_end_) {
        append_to_chain(Work{.kind = WorkKind::write, .rkey = rkey_of_nothing}, {}, IBV_SEND_SIGNALED);
    }
    return false;
}

bool SendQueue::has_unfinished_transfer() const {
    for (std::uint64_t number = first_; number < next_; ++number) {
        const ibv_wr_opcode opcode = slot(number).opcode;
        if (opcode != IBV_WR_BIND_MW && opcode != IBV_WR_LOCAL_INV) return true;
    }
    return false;
}

void SendQueue::add_invalidation(Work& work) {
    Request& request = append_to_chain(work, {}, IBV_SEND_SIGNALED);
    chain_.requests[chain_length_ - 1].invalidate_rkey = work.rkey;
    request.work = waiting_.pop();
}

SendQueue::Request& SendQueue::append_to_chain(const Work& work, const ibv_sge& piece, unsigned flags) {
    if (count_towards_signal()) flags |= IBV_SEND_SIGNALED;
    if ((flags & IBV_SEND_SIGNALED) != 0) unsignalled_ = 0;

    chain_.pieces[chain_length_][0] = piece;
    ibv_send_wr& posted = chain_.requests[chain_length_];
    posted.wr_id = id_of(next_);
    posted.next = nullptr;
    posted.sg_list = chain_.pieces[chain_length_].data();
    // InfiniBand takes an empty piece for one of 2 GiB; iWARP needs one to name the target of a read.
    posted.num_sge = piece.length != 0 || is_iwarp_ ? 1 : 0;
    posted.opcode = opcode_of(work);
    posted.imm_data = htonl(work.immediate);
    posted.send_flags = flags;
    posted.wr.rdma.remote_addr = work.remote_address + offset_;
    posted.wr.rdma.rkey = work.rkey;
    if (chain_length_ > 0) chain_.requests[chain_length_ - 1].next = &posted;
    ++chain_length_;

    Request& request = slot(next_);
    ++next_;
    request.size = piece.length;
    request.opcode = posted.opcode;
    request.is_read = is_answered(work.kind);
    request.awaits_completion = (flags & IBV_SEND_SIGNALED) != 0;
    if (request.is_read) ++reads_;
    holders_end_ = next_;
    return request;
}

void SendQueue::post_chain() {
    if (must_signal_chain_ || confirms_all_) {
        chain_.requests[chain_length_ - 1].send_flags |= IBV_SEND_SIGNALED;
        slot(next_ - 1).awaits_completion = true;
        unsignalled_ = 0;
    }
    must_signal_chain_ = false;
    const bool must_split = is_iwarp_ && chain_length_ == 2 && would_be_fused(chain_.requests[0], chain_.requests[1]);
    chain_length_ = 0;
    if (must_split) chain_.requests[0].next = nullptr;
    post_requests(qp_, chain_.requests[0]);
    if (must_split) post_requests(qp_, chain_.requests[1]);
    while (!copied_.empty()) complete(copied_.pop());
}

const SendQueue::Request* SendQueue::find(std::uint64_t id) const {
    const std::uint64_t number = number_of(id);
    if (number < first_ || number >= next_) return nullptr;
    return &slot(number);
}

bool SendQueue::expects(const ibv_wc& completion) const {
    const Request* request = find(completion.wr_id);
    if (!request) return false;
    const std::optional<ibv_wc_opcode> expected_opcode = completion_for(request->opcode);
    if (expected_opcode && completion.opcode != *expected_opcode) return false;
    // Verbs defines a length only for what fills local memory. The link has cleared it for drivers that report none.
    return !request->is_read || completion.byte_len == request->size || completion.byte_len == 0;
}

bool SendQueue::lacks_answer(std::uint64_t id) const {
    const Request& request = slot(number_of(id));
    const bool has_whole_mark = request.sink.size() >= ReadMarks::size;
    return has_whole_mark && marks_.is_in(request.answer(), number_of(id));
}

bool SendQueue::is_atomic(std::uint64_t id) const {
    const Request* request = find(id);
    return request && (request->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD);
}

bool SendQueue::ends_loan(std::uint64_t id) const {
    const Request& request = slot(number_of(id));
    return request.work && request.work->kind == WorkKind::end_loan;
}

std::size_t SendQueue::longest_unfinished() const {
    std::size_t longest = 0;
    for (std::uint64_t number = first_; number < next_; ++number) {
        longest = std::max(longest, slot(number).size);
    }
    return longest;
}

bool SendQueue::on_completion(std::uint64_t id) {
    const std::uint64_t number = number_of(id);
    Request& completed = slot(number);
    const bool was_read = completed.is_read;
    completed.awaits_completion = false;
    completed_end_ = std::max(completed_end_, number + 1);
    // Lone sends hold nothing, so a run of them is passed over in one step.
    const bool holds_nothing = holders_end_ <= first_;
    if (holds_nothing && first_ < completed_end_) first_ = completed_end_;
    while (first_ < completed_end_ && !slot(first_).awaits_completion) {
        ++first_;
        retire(first_ - 1);
    }
    return was_read;
}

void SendQueue::retire(std::uint64_t number) {
    Request& request = slot(number);
    if (request.is_read) {
        --reads_;
        // Only another read can tell whether so short an answer is missing, or equals its mark.
        const bool is_in_doubt = request.size < ReadMarks::size && marks_.is_in(request.answer(), number);
        if (is_in_doubt) {
            waiting_.push(std::move(request.work));
        } else if (request.chunk) {
            copy_bytes(request.sink.data(), request.answer());
        }
        request.sink = {};
    }
    if (request.chunk) {
        Stager& stager = request.is_read ? read_sinks_ : outgoing_;
        stager.give_back(request.chunk);
    }
    if (request.registration) {
        pinned_bytes_ -= request.size;
        request.registration.reset();
    }
    request.size = 0; // a lone send, which may have the slot next, sets none
    if (request.work) complete(std::move(request.work));
}

void SendQueue::complete(WorkPtr work) {
    if (work->owner != this) {
        events_->on_complete(std::move(work));
    } else if (is_answered(work->kind)) {
        is_probing_ = false;
    }
}

} // namespace uvrdma::detail::verbs
