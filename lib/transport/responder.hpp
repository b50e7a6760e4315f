#pragma once

#include "transport/key_table.hpp"
#include "transport/link.hpp"

namespace uvrdma::detail {

/// Why a peer may not have what it asks for.
enum class Denial : std::uint8_t {
    wrong_key,
    no_right,
    wraps_around,
    out_of_bounds,
    shared_key,
    misaligned,
    too_many_reads,
};

/// Says what the peer did to earn it.
const char* describe(Denial denial);

/// A request of the peer's was denied. The link ends, and tells the peer in its own terms.
struct Denied : Error {
    Denied(Denial why, WorkKind kind);

    Denial denial;
    WorkKind request;
};

/// The part of an exposure that a request may use.
struct Grant {
    std::shared_ptr<const Exposure> exposure{};
    Bytes bytes{};

    std::byte* target() const { return const_cast<std::byte*>(bytes.data()); }
};

/// Must come before each later use of granted memory.
inline void check_not_revoked(const std::shared_ptr<const Exposure>& exposure, WorkKind request) {
    if (exposure && exposure->revoked) throw Denied(Denial::wrong_key, request);
}

/// An atomic operation, with the masks of RFC 7306.
struct AtomicChange : AtomicOperands {
    /// In an addition, it marks the bits that carry into no other. In a swap, it marks the bits that change.
    std::uint64_t value_mask = expected ? UINT64_MAX : 0;
    std::uint64_t expected_mask = UINT64_MAX;
};

/// What a transport must repeat of a request in its answer.
struct ReturnAddress {
    std::uint32_t tag = 0;
    std::uint64_t offset = 0;
};

/// What an adapter would do for a link that this library's own code runs: it checks and serves the peer's requests,
/// decides what goes out next, and matches answers to reads. The link only encodes and decodes.
class Responder {
public:
    struct Answer : Pooled {
        Answer* next = nullptr;
        ReturnAddress to;
        Grant source;
        std::optional<std::uint64_t> old_value{}; ///< Only an atomic has one, and `source` then points at it.
    };

    Responder(LinkEvents& events, KeyTable& keys) : events_(&events), keys_(keys) {}

    /// Those of the link.
    LinkEvents& events() const { return *events_; }
    void hand_to(LinkEvents& events) { events_ = &events; }

    // How many reads and atomics each side may have outstanding.
    std::size_t max_own_reads = 1;
    std::size_t max_peers_reads = 0;

    // The peer's requests. Each throws Denied before it changes anything.
    Grant grant(WorkKind request, std::uint32_t key, std::uint64_t address, std::uint64_t size) const;
    void serve_read(std::uint32_t key, std::uint64_t address, std::uint64_t size, ReturnAddress to = {});
    void serve_atomic(std::uint32_t key, std::uint64_t address, const AtomicChange& change, ReturnAddress to = {});
    /// Revokes a key, which only the link with `serial` may have been given (RFC 5040 section 8.1.1).
    void invalidate(std::uint32_t key, std::uint64_t serial);

    void post(WorkPtr work) { works_.push(std::move(work)); }
    /// Posts an empty work of the link's own, whose completion is not reported.
    void post_signal(WorkKind kind);
    void complete(WorkPtr work);

    /// Whether something can go out now.
    bool has_output() const { return !answers_.empty() || can_start_work(); }
    bool is_drained() const { return answers_.empty() && works_.empty(); }
    /// Returns null if it is the turn of `next_work`. Throws Denied if the answer's source has been revoked.
    const Answer* next_answer() const;
    Work& next_work() const { return *works_.front(); }
    /// How much of that answer or work has gone out.
    std::size_t offset() const { return offset_; }
    void advance_answer(std::size_t size);
    /// For a send or a write. Returns it once all of it has gone out, for the link to `complete`.
    WorkPtr advance_work(std::size_t size);
    /// For a read or an atomic, whose request has gone out.
    void await_answer();
    /// Nothing that waits will go out. The work stays alive, since the link may still point into it.
    void drop_output();

    /// Returns the read or atomic whose answer is due next, or null.
    const Work* oldest_read() const { return reads_.front(); }
    /// How many have had their answer.
    std::uint64_t finished_reads() const { return finished_reads_; }
    /// How much of the oldest one has come, and where the rest goes.
    std::size_t filled() const { return filled_; }
    MutableBytes unfilled() const { return {oldest_read()->sink() + filled_, oldest_read()->body.size() - filled_}; }
    /// Notes that `size` more bytes are there. The last of them complete the read.
    void note_filled(std::size_t size, bool is_last);

private:
    bool can_start_work() const {
        return !works_.empty() && (!is_answered(next_work().kind) || started_reads_ - finished_reads_ < max_own_reads);
    }

    Answer& add_answer(Grant source, ReturnAddress to);

    LinkEvents* events_;
    KeyTable& keys_;
    WorkQueue works_;
    WorkQueue reads_;
    Fifo<Answer> answers_;
    std::size_t answers_owed_ = 0;
    std::uint64_t started_reads_ = 0;
    std::uint64_t finished_reads_ = 0;
    std::size_t offset_ = 0;
    std::size_t filled_ = 0;
    bool was_answering_ = false; ///< Whether the last bytes that went out were those of an answer.
};

} // namespace uvrdma::detail
