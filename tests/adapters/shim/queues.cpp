// The shim's side of the data path. Posting and polling are inline calls through a table in the context, which no
// preloaded symbol catches, so this patches the table.

#include "adapters/shim/parts.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

namespace shim {
namespace {

constexpr std::size_t least_corrupted_size = 1000;

bool corrupts(std::string_view transfer) {
    static const char* const chosen = std::getenv("TEST_CORRUPT");
    return chosen && transfer == chosen;
}

/// What `request` fetches, fills or opens to the peer.
std::vector<std::span<char>> memory_used_by(const ibv_context* context, const ibv_send_wr& request) {
    std::vector<std::span<char>> memory;
    for (const ibv_sge& piece : std::span(request.sg_list, static_cast<std::size_t>(request.num_sge))) {
        memory.push_back(memory_of(context, piece));
    }
    if (request.opcode == IBV_WR_BIND_MW) {
        const ibv_mw_bind_info& bound = request.bind_mw.bind_info;
        memory.push_back(memory_of(context, {bound.addr, static_cast<std::uint32_t>(bound.length), bound.mr->lkey}));
    }
    return memory;
}

std::size_t size_of(const ibv_send_wr& request) {
    std::size_t size = 0;
    for (int index = 0; index < request.num_sge; ++index) size += request.sg_list[index].length;
    return size;
}

bool is_atomic(ibv_wr_opcode opcode) {
    return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/// Memory that counts against the locked-memory limit.
class Locked {
public:
    Locked(ibv_pd* pd, std::size_t size)
        : memory_(static_cast<char*>(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
                  size),
          mr_(ibv_reg_mr(pd, memory_.data(), size, unsigned{IBV_ACCESS_LOCAL_WRITE})) {}
    Locked(const Locked&) = delete;
    Locked& operator=(const Locked&) = delete;
    ~Locked() {
        if (mr_) ibv_dereg_mr(mr_);
        munmap(memory_.data(), memory_.size());
    }

    const ibv_mr* mr() const { return mr_; }
    char* data() const { return memory_.data(); }

private:
    std::span<char> memory_;
    ibv_mr* mr_;
};

/// A request that holds its slot in the send queue.
struct Posted {
    std::uint64_t id;
    ibv_wr_opcode opcode;
    std::size_t size;
    std::span<char> last_piece;
    bool is_cut_short;
};

struct Queues {
    const Profile* profile;
    ibv_qp_cap granted;
    std::uint32_t real_inline_size;
    std::uint64_t operations;
    std::unique_ptr<Locked> rings{};
    std::unique_ptr<Locked> inline_slots{}; ///< For inline data that the device underneath cannot take.
    std::size_t next_inline_slot = 0;
    std::deque<Posted> sends{};
    std::deque<std::span<char>> receives{};
};

/// A completion names its queue pair by number, which is unique on one device.
using Key = std::pair<const ibv_device*, std::uint32_t>;

std::mutex mutex;
std::map<Key, Queues> all_queues;
std::map<const ibv_device*, ibv_context_ops> real_operations;

Key key_of(const ibv_qp* qp) {
    return {qp->context->device, qp->qp_num};
}

bool has_closed(ibv_qp* qp) {
    return real_state_of(qp) > IBV_QPS_RTS;
}

/// The errno value with which the driver refuses `request`, or 0.
int objection_to(const Queues& queues, const ibv_send_wr& request) {
    const Profile& profile = *queues.profile;
    const bool is_inline = (request.send_flags & IBV_SEND_INLINE) != 0;
    const bool has_read_limit = request.opcode == IBV_WR_RDMA_READ && profile.max_read_pieces != 0;
    if (queues.sends.size() >= queues.granted.max_send_wr) return ENOMEM;
    // The flag of each operation is the bit whose number is its opcode.
    if (((queues.operations >> request.opcode) & 1) == 0) return EINVAL;
    if (is_inline && size_of(request) > queues.granted.max_inline_data) return EINVAL;
    if (request.num_sge > static_cast<int>(queues.granted.max_send_sge)) return EINVAL;
    if (has_read_limit && request.num_sge > profile.max_read_pieces) return EINVAL;
    return is_atomic(request.opcode) && !profile.has_atomics ? EINVAL : 0;
}

/// Copies inline data that is too long for the device underneath into registered memory, which `piece` then names.
int stage_inline_data(ibv_qp* qp, Queues& queues, ibv_send_wr& request, ibv_sge& piece) {
    const std::size_t slot_size = queues.granted.max_inline_data;
    if (!queues.inline_slots) {
        queues.inline_slots = std::make_unique<Locked>(qp->pd, slot_size * queues.granted.max_send_wr);
    }
    if (!queues.inline_slots->mr()) return ENOMEM;
    char* slot = queues.inline_slots->data() + queues.next_inline_slot++ % queues.granted.max_send_wr * slot_size;
    piece = {reinterpret_cast<std::uintptr_t>(slot), static_cast<std::uint32_t>(size_of(request)),
             queues.inline_slots->mr()->lkey};
    for (const std::span<char> bytes : memory_used_by(qp->context, request)) slot = std::ranges::copy(bytes, slot).out;
    request.sg_list = &piece;
    request.num_sge = 1;
    request.send_flags &= ~static_cast<unsigned>(IBV_SEND_INLINE);
    return 0;
}

/// Writes over the last byte of what `write` has just written.
void spoil_write(ibv_qp* qp, ibv_send_wr write, std::span<char> written) {
    char wrong = static_cast<char>(~written.back());
    ibv_sge piece{reinterpret_cast<std::uintptr_t>(&wrong), 1, 0};
    write.sg_list = &piece;
    write.send_flags = IBV_SEND_INLINE;
    write.wr.rdma.remote_addr += written.size() - 1;
    ibv_send_wr* failed = nullptr;
    real_operations.at(qp->context->device).post_send(qp, &write, &failed);
}

/// Makes `request` name its memory as the device underneath does, with `pieces` as its list.
void translate_addresses(const ibv_context* context, ibv_send_wr& request, std::vector<ibv_sge>& pieces) {
    pieces.assign(request.sg_list, request.sg_list + request.num_sge);
    if (!pieces.empty()) request.sg_list = pieces.data();
    if ((request.send_flags & IBV_SEND_INLINE) == 0) {
        for (ibv_sge& piece : pieces) piece.addr = local_address_underneath(context, piece);
    }
    const bool is_write = request.opcode == IBV_WR_RDMA_WRITE || request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    if (is_write || request.opcode == IBV_WR_RDMA_READ) {
        auto& target = request.wr.rdma;
        target.remote_addr = remote_address_underneath(context, target.rkey, target.remote_addr);
    } else if (is_atomic(request.opcode)) {
        auto& target = request.wr.atomic;
        target.remote_addr = remote_address_underneath(context, target.rkey, target.remote_addr);
    }
}

/// Returns whether it has made `request` a read of all but the last packet of its answer.
bool cut_short_if_staged(ibv_send_wr& request) {
    constexpr std::size_t packet_size = 256;
    const std::size_t size = size_of(request);
    const bool is_answered = request.opcode == IBV_WR_RDMA_READ || is_atomic(request.opcode);
    if (!is_answered || size == 0 || !faults().loses_last_packet || !faults().loses_last_packet(size)) return false;
    std::size_t left = (size - 1) / packet_size * packet_size;
    request.opcode = IBV_WR_RDMA_READ;
    for (request.num_sge = 0; left > 0; ++request.num_sge) {
        std::uint32_t& length = request.sg_list[request.num_sge].length;
        length = static_cast<std::uint32_t>(std::min<std::size_t>(length, left));
        left -= length;
    }
    return true;
}

int post_one(ibv_qp* qp, Queues& queues, ibv_send_wr request) {
    if (const int error = queues.profile ? objection_to(queues, request) : 0) return error;
    request.next = nullptr;
    const std::vector<std::span<char>> memory = memory_used_by(qp->context, request);
    if (faults().on_request) faults().on_request(request, memory);
    ibv_sge staged{};
    const bool is_inline = (request.send_flags & IBV_SEND_INLINE) != 0;
    if (queues.profile && is_inline && size_of(request) > queues.real_inline_size) {
        if (const int error = stage_inline_data(qp, queues, request, staged)) return error;
    }
    enforce_window_bounds(qp->context, request, size_of(request));
    std::vector<ibv_sge> pieces;
    translate_addresses(qp->context, request, pieces);
    Posted posted{request.wr_id, request.opcode, size_of(request), memory.empty() ? std::span<char>() : memory.back(),
                  false};
    posted.is_cut_short = cut_short_if_staged(request);
    ibv_send_wr* failed = nullptr;
    if (const int error = real_operations.at(qp->context->device).post_send(qp, &request, &failed)) {
        return queues.profile && has_closed(qp) ? queues.profile->post_after_close : error;
    }
    queues.sends.push_back(posted);
    if (corrupts("write") && request.opcode == IBV_WR_RDMA_WRITE && size_of(request) >= least_corrupted_size) {
        spoil_write(qp, request, memory.front());
    }
    return 0;
}

int refusal_after_close(ibv_qp* qp, const Queues& queues) {
    const int refusal = queues.profile ? queues.profile->post_after_close : 0;
    return refusal != 0 && has_closed(qp) ? refusal : 0;
}

/// Whether the driver takes no notice of IBV_SEND_INLINE on `request`, which is part of the chain at `first`.
bool ignores_inline(const Profile* profile, const ibv_send_wr& first, const ibv_send_wr& request) {
    if (!profile) return false;
    const ibv_send_wr* second = first.next;
    const bool is_fused = profile->fuses_write_and_send && first.opcode == IBV_WR_RDMA_WRITE && second &&
                          !second->next && second->opcode == IBV_WR_SEND && size_of(*second) == 16;
    return profile->inlining == Inlining::pretends || (is_fused && &request == &first);
}

/// A queue pair that librdmacm has not made is left to the device underneath, but for its windows.
bool is_tracked(const ibv_qp* qp) {
    return all_queues.contains(key_of(qp));
}

int post_send(ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** failed) {
    const std::lock_guard lock(mutex);
    *failed = first;
    const Profile* profile = profile_of(qp->context);
    if (profile && profile->windows == Windows::unusable && first->opcode == IBV_WR_BIND_MW) return EINVAL;
    if (!is_tracked(qp)) {
        enforce_window_bounds(qp->context, *first, size_of(*first));
        return real_operations.at(qp->context->device).post_send(qp, first, failed);
    }
    Queues& queues = all_queues.at(key_of(qp));
    if (const int error = refusal_after_close(qp, queues)) return error;
    for (; *failed; *failed = (*failed)->next) {
        ibv_send_wr request = **failed;
        if (ignores_inline(queues.profile, *first, **failed)) request.send_flags &= ~unsigned{IBV_SEND_INLINE};
        if (const int error = post_one(qp, queues, request)) return error;
    }
    return 0;
}

int post_recv(ibv_qp* qp, ibv_recv_wr* first, ibv_recv_wr** failed) {
    const std::lock_guard lock(mutex);
    if (!is_tracked(qp)) return real_operations.at(qp->context->device).post_recv(qp, first, failed);
    Queues& queues = all_queues.at(key_of(qp));
    *failed = first;
    if (const int error = refusal_after_close(qp, queues)) return error;
    for (; *failed; *failed = (*failed)->next) {
        if (queues.receives.size() >= queues.granted.max_recv_wr) return ENOMEM;
        ibv_recv_wr alone = **failed;
        alone.next = nullptr;
        ibv_recv_wr* refused = nullptr;
        if (const int error = real_operations.at(qp->context->device).post_recv(qp, &alone, &refused)) return error;
        queues.receives.push_back(alone.num_sge == 1 ? memory_of(qp->context, alone.sg_list[0]) : std::span<char>());
    }
    return 0;
}

void spoil(std::span<char> last_piece, std::size_t size) {
    if (size >= least_corrupted_size) last_piece.back() = static_cast<char>(~last_piece.back());
}

void report_as_whole(const Posted& request, ibv_wc& completion) {
    completion.byte_len = static_cast<std::uint32_t>(request.size);
    if (request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) completion.opcode = IBV_WC_COMP_SWAP;
    if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) completion.opcode = IBV_WC_FETCH_ADD;
}

/// A request keeps its slot until its own completion, or a later one's, has been polled.
void retire(Queues& queues, ibv_wc& completion) {
    if ((completion.opcode & IBV_WC_RECV) != 0) {
        if (corrupts("recv") && completion.opcode == IBV_WC_RECV) {
            spoil(queues.receives.front().first(completion.byte_len), completion.byte_len);
        }
        queues.receives.pop_front();
        return;
    }
    const auto done = std::ranges::find(queues.sends, completion.wr_id, &Posted::id);
    if (done == queues.sends.end()) return; // on siw, a later request has overtaken this read
    if (corrupts("read") && done->opcode == IBV_WR_RDMA_READ) spoil(done->last_piece, done->size);
    if (done->is_cut_short) report_as_whole(*done, completion);
    queues.sends.erase(queues.sends.begin(), done + 1);
}

/// `before` is what the caller's array held in its place.
void misreport(const Profile& profile, const ibv_wc& before, ibv_wc& completion) {
    if (completion.status != IBV_WC_SUCCESS) return;
    const bool is_receive = (completion.opcode & IBV_WC_RECV) != 0;
    if (is_receive && profile.reports_writes_as_messages) completion.opcode = IBV_WC_RECV;
    if (!is_receive && profile.leaves_lengths_alone) completion.byte_len = before.byte_len;
}

int poll_cq(ibv_cq* cq, int most, ibv_wc* completions) {
    const std::lock_guard lock(mutex);
    std::array<ibv_wc, 32> found{};
    const int count = real_operations.at(cq->context->device).poll_cq(cq, std::min(most, 32), found.data());
    for (int index = 0; index < count; ++index) {
        ibv_wc& completion = found.at(static_cast<std::size_t>(index));
        const auto queues = all_queues.find({cq->context->device, completion.qp_num});
        if (completion.status == IBV_WC_SUCCESS && queues != all_queues.end()) retire(queues->second, completion);
        if (const Profile* profile = profile_of(cq->context)) misreport(*profile, completions[index], completion);
        if (faults().on_completion) faults().on_completion(completion);
        completions[index] = completion;
    }
    return count;
}

} // namespace

int track_queues(ibv_qp* qp, const QueueShape& asked, const ibv_qp_cap& granted, std::uint32_t real_inline_size) {
    const std::lock_guard lock(mutex);
    ibv_context_ops& operations = qp->context->ops;
    if (operations.post_send != post_send) {
        real_operations[qp->context->device] = operations;
        operations.post_send = post_send;
        operations.post_recv = post_recv;
        operations.poll_cq = poll_cq;
    }
    Queues& queues = all_queues[key_of(qp)] = {profile_of(qp->context), granted, real_inline_size,
                                               asked.operations.value_or(UINT64_MAX)};
    if (queues.profile && queues.profile->windows == Windows::none) operations.alloc_mw = nullptr;
    if (!queues.profile || !queues.profile->locks_rings) return 0;
    queues.rings = std::make_unique<Locked>(qp->pd, size_of_rings(asked));
    return queues.rings->mr() ? 0 : errno;
}

void forget_queues(ibv_qp* qp, const std::function<void()>& destroy) {
    std::unique_lock lock(mutex);
    const auto kept_until_stopped = all_queues.extract(key_of(qp));
    lock.unlock();
    destroy();
}

} // namespace shim
