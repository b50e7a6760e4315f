#pragma once

#include "endpoint/extents.hpp"
#include "endpoint/notice.hpp"
#include "transport/work.hpp"

namespace uvrdma::detail {

/// Something that an endpoint was asked to do, from the call to its callback.
struct Operation final : Notice {
    enum class Kind : std::uint8_t {
        send,
        write,
        read,
        atomic,
        flush,
        foreign,
        fetch, ///< The library reads a piece of a message that the peer offered.
        fence, ///< The library makes sure that the peer has everything.
    };

    /// What it adds to `queued_bytes()` besides its bytes.
    static constexpr std::size_t fixed_cost = 512;

    explicit Operation(Kind its_kind) : kind(its_kind) {}

    void call() override;
    Operation* as_operation() override { return this; }

    bool is_from_user() const { return kind < Kind::fetch; }
    bool has_callback() const { return done || read_done || atomic_done; }

    bool is_gather() const { return extents && extents->common_range.empty(); }
    bool is_batch() const { return extents && !is_gather(); }

    /// The bytes of all of its extents.
    std::size_t size() const { return extents ? extents->total_size() : bytes.size(); }
    /// What its list takes, if it has one.
    std::size_t list_size() const { return extents ? extents->own_size() : 0; }
    /// The bytes that are not borrowed.
    std::size_t held_size() const {
        if (owner) return bytes.size();
        return (block ? block->size : 0) + (extents ? extents->owned_size() : 0);
    }
    /// What is next to be posted, and lies in one piece.
    Bytes rest(std::size_t most = SIZE_MAX) const {
        return bytes.subspan(posted, std::min(most, bytes.size() - posted));
    }
    bool is_posted() const { return posted == bytes.size(); }
    /// Notes that `count` bytes of `rest()` have been posted. At the end of an extent, it moves on to the next.
    void advance(std::size_t count) {
        posted += count;
        if (!extents || !is_posted() || extents->rest().empty()) return;
        const Extent extent = extents->take_next();
        bytes = extent.bytes;
        remote_address = extent.remote_address;
        posted = 0;
    }
    void release_registrations() {
        registration.reset();
        if (extents) extents->release_registrations();
    }

    Kind kind;
    bool is_from_layer = false; ///< It is a call, an answer or a cancel.
    bool has_begun = false;
    std::uint32_t pending = 0; ///< Works and offers that still use `bytes`.
    Bytes bytes;               ///< With `extents`, these and `remote_address` are those of the current one.
    std::unique_ptr<Extents> extents;
    std::size_t posted = 0;
    std::size_t max_part = SIZE_MAX; ///< A stream's bytes go in messages of at most this size.
    std::uint64_t remote_address = 0;
    std::uint32_t rkey = 0;
    std::optional<std::uint32_t> immediate;
    std::uint64_t writes_before = 0;   ///< A message must not overtake these.
    std::uint64_t messages_before = 0; ///< For a flush: the messages that it confirms.

    // For `QueueLimits`.
    std::size_t charge = 0; ///< What it adds to `queued_bytes()`.
    std::size_t held = 0;   ///< What counts against the limit.
    Operation* older = nullptr;
    Operation* younger = nullptr;

    // Whichever holds `bytes`, unless they are borrowed.
    Internals::Owner owner;
    BlockPtr block;
    /// Covers `bytes`, and lasts even if the Region that they lie in ends first.
    std::shared_ptr<Registration> registration;

    /// A layer may change the bytes that were copied from its message, until that begins to go out.
    Callback<void(MutableBytes)> revise;

    Completion done;
    Callback<void(const Error&, Buffer)> read_done;
    Callback<void(const Error&, std::uint64_t)> atomic_done;
};

static_assert(sizeof(Operation) <= Operation::fixed_cost);

using OperationPtr = std::unique_ptr<Operation>;
using OperationQueue = Fifo<Operation>;

/// The block of an atomic. Its `bytes` are the old value.
struct AtomicState {
    std::uint64_t old_value;
    AtomicOperands operands;

    static AtomicState& of(const Operation& operation) {
        return *std::launder(reinterpret_cast<AtomicState*>(operation.block->data()));
    }
};

inline void Operation::call() {
    if (done) {
        done(error);
    } else if (read_done) {
        read_done(error, error ? Buffer() : Internals::buffer(std::move(block)));
    } else if (atomic_done) {
        atomic_done(error, error ? 0 : AtomicState::of(*this).old_value);
    }
}

/// The first operation of `queue`, if nothing uses its memory any more.
inline OperationPtr pop_if_finished(OperationQueue& queue) {
    return !queue.empty() && queue.front()->pending == 0 ? queue.pop() : nullptr;
}

} // namespace uvrdma::detail
