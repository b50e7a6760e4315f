#pragma once

#include "transport/link.hpp"
#include "transport/verbs/queue_pair.hpp"
#include "transport/verbs/read_marks.hpp"

#include <array>
#include <vector>

namespace uvrdma::detail::verbs {

/// Turns work into verbs requests. Data goes inline if it is tiny, from where it lies if that is registered or
/// worth registering, and through staging chunks otherwise. Work that was copied completes at once.
class SendQueue {
public:
    /// With `confirms_all`, every request is followed by a completion, so that `is_drained` can become true.
    /// The queue pair must be destroyed before this. Throws an Error.
    SendQueue(Device& device, ChunkPool& links_pool, const QueuePair& queues, LinkEvents& events, bool confirms_all);

    void hand_to(LinkEvents& events) { events_ = &events; }

    /// How many scatter entries its own requests can use on `device`.
    static std::size_t most_pieces(const Device& device);

    /// See `Link::wants_registration`. Up to a small chunk, a copy is cheaper than the search.
    bool wants_registration(WorkKind kind, std::size_t size) const {
        const bool would_open_to_peer = kind == WorkKind::read && is_iwarp_; // its answer arrives as a remote write
        return size > small_chunk_size && kind != WorkKind::foreign && !would_open_to_peer;
    }
    void post(WorkPtr work) { waiting_.push(std::move(work)); }
    /// Posts a work of the link's own, whose completion is not reported.
    void post_own(WorkPtr work);
    /// Does the same for a request that binds a window.
    void post_binding(const ibv_send_wr& request);
    /// Hands the device as much as it has room for. Throws an Error.
    void push();
    /// Returns room for an inline send that can start at once, or null.
    std::byte* room_to_send(std::size_t size) {
        const bool can_start = size <= inline_size_ && waiting_.empty() && has_free_slot();
        return can_start ? inline_room_.data() : nullptr;
    }
    /// Sends the first `size` bytes of that room as a lone send, which has no work. Returns the driver's result.
    int send_at_once(std::size_t size) {
        Request& request = slot(next_);
        request.is_read = false;
        request.opcode = IBV_WR_SEND;
        request.awaits_completion = count_towards_signal();
        lone_piece_.length = static_cast<std::uint32_t>(size);
        lone_send_.wr_id = id_of(next_);
        ++next_;
        lone_send_.send_flags = request.awaits_completion ? IBV_SEND_INLINE | IBV_SEND_SIGNALED : IBV_SEND_INLINE;
        ibv_send_wr* failed = nullptr;
        return ibv_post_send(qp_, &lone_send_, &failed);
    }
    /// Whether a successful completion has the id, opcode and length of a request that waits for one.
    bool expects(const ibv_wc& completion) const;
    /// Whether the request with this id is a read or an atomic whose answer is not all there.
    bool lacks_answer(std::uint64_t id) const;
    /// Takes a completion that it expects. Returns whether it proves the peer alive on any device.
    bool on_completion(std::uint64_t id);
    /// Whether the request with this id, which has failed, is an atomic.
    bool is_atomic(std::uint64_t id) const;
    /// Whether the request with this id, which it expects, ends a loan.
    bool ends_loan(std::uint64_t id) const;
    /// The length of the longest request that is not known to be done.
    std::size_t longest_unfinished() const;

    bool has_waiting() const { return !waiting_.empty(); }
    bool is_drained() const { return waiting_.empty() && first_ == next_; }
    /// Whether something is on its way that a living peer answers.
    bool awaits_answer() const { return reads_ > 0 || is_probing_; }
    /// What it has besides the link's pool.
    std::size_t registered_bytes() const;

private:
    /// How the bytes of a work reach the device.
    enum class Plan : std::uint8_t {
        foreign,
        bind,
        invalidate,
        put_inline,
        copy,
        use_registration,
        register_or_copy, ///< Registering is faster, and it can go in pieces if that fails.
        copy_or_register, ///< It cannot be split, and only a chunk of the staging holds it.
        must_register,    ///< It cannot be split, and no chunk holds it.
    };

    /// What a request holds until the device is done with it.
    struct Request {
        WorkPtr work; ///< Completes with this request.
        RegistrationPtr registration;
        Chunk chunk;
        MutableBytes sink; ///< For a read: all of its target, or the end. With a chunk, those bytes go there first.
        std::size_t size = 0;
        ibv_wr_opcode opcode = IBV_WR_SEND;
        bool is_read = false;
        bool awaits_completion = false;

        MutableBytes answer() const { return chunk ? MutableBytes(chunk.data(), sink.size()) : sink; }
    };

    /// On iWARP the peer can write to the target of a read, and may keep the key. So those chunks are the link's own.
    struct OwnSinks {
        explicit OwnSinks(const ChunkPool::Origin& origin)
            : first_chunk(origin, small_chunk_size, Need::essential), staging(origin) {}

        ChunkPool first_chunk;
        Staging staging;
    };

    /// The ids are even, which tells them from those of receives.
    static std::uint64_t id_of(std::uint64_t number) { return number << 1; }
    static std::uint64_t number_of(std::uint64_t id) { return id >> 1; }
    Request& slot(std::uint64_t number) { return ring_[number & ring_mask_]; }
    const Request& slot(std::uint64_t number) const { return ring_[number & ring_mask_]; }
    bool has_free_slot() const { return next_ - first_ < depth_; }

    /// Counts a new request, and returns whether it must be signalled. An unsignalled request keeps its slot until a
    /// later one is seen to complete, so one in each quarter of the queue is signalled.
    bool count_towards_signal() {
        ++unsignalled_;
        if (unsignalled_ < depth_ / 4) return false;
        unsignalled_ = 0;
        return true;
    }

    static std::unique_ptr<OwnSinks> make_own_sinks(Device& device, const ChunkPool& links_pool);
    const Request* find(std::uint64_t id) const;
    Plan plan_for(const Work& work) const;
    bool add_request(Work& work);
    RegistrationPtr register_body(const Work& work, Need need);
    bool add_registered(Work& work);
    bool add_registered_or_staged(Work& work);
    void add_inline(Work& work);
    bool add_in_place(Work& work, RegistrationPtr registration);
    bool add_staged(Work& work);
    void add_foreign(Work& work);
    bool add_binding(Work& work);
    void add_invalidation(Work& work);
    bool has_unfinished_transfer() const;
    Request& append_to_chain(const Work& work, const ibv_sge& piece, unsigned flags);
    void mark_answer(Request& request, Chunk chunk, MutableBytes sink);
    void post_chain();
    void retire(std::uint64_t number);
    void complete(WorkPtr work);

    Device& device_;
    ibv_qp* qp_;
    LinkEvents* events_;
    std::size_t depth_;
    std::size_t inline_size_;
    bool confirms_all_;
    bool is_iwarp_;
    /// A user's read in place needs two scatter entries: its end goes to a chunk, so that no mark is put in its target.
    bool can_read_in_place_;
    std::unique_ptr<OwnSinks> own_sinks_;
    Stager outgoing_;
    Stager read_sinks_;
    ReadMarks marks_;

    WorkQueue waiting_;
    std::size_t offset_ = 0; ///< How much of the first waiting work has been staged.
    WorkQueue copied_;       ///< These works complete once the chain is posted.

    std::size_t ring_mask_ = std::bit_ceil(depth_) - 1;
    std::vector<Request> ring_ = std::vector<Request>(ring_mask_ + 1);
    // Requests are numbered from the link's start.
    std::uint64_t first_ = 0; ///< The oldest one that still has its slot.
    std::uint64_t next_ = 0;
    std::uint64_t completed_end_ = 0; ///< Unsignalled requests before this one are done.
    std::uint64_t holders_end_ = 0;   ///< Requests from this one on hold nothing.
    std::size_t unsignalled_ = 0;
    std::size_t reads_ = 0;
    std::size_t pinned_bytes_ = 0;

    SendChain& chain_ = device_.send_chain;
    std::size_t chain_length_ = 0;
    bool must_signal_chain_ = false;
    bool is_probing_ = false;

    std::array<std::byte, max_inline_size> inline_room_{};
    ibv_sge lone_piece_{reinterpret_cast<std::uintptr_t>(inline_room_.data()), 0, 0};
    ibv_send_wr lone_send_{};
};

} // namespace uvrdma::detail::verbs
