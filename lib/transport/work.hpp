#pragma once

#include "base/bytes.hpp"
#include "base/fifo.hpp"
#include "base/pool.hpp"

#include <memory>
#include <optional>

namespace uvrdma::detail {

class Registration;

enum class WorkKind : std::uint8_t {
    send,     ///< One message: `head`, then `body`.
    write,    ///< `body` to the remote address.
    read,     ///< The remote address to `body`. Its answer also shows that the peer has all earlier work.
    atomic,   ///< `operands()` act on the remote address, whose old value goes to `body` in this host's byte order.
    foreign,  ///< `body` holds a request in the transport's own terms.
    end_loan, ///< Makes the `rkey` of a loan useless.
};

/// Whether the peer answers it. Such works share one limit, and keep their order.
constexpr bool is_answered(WorkKind kind) {
    return kind == WorkKind::read || kind == WorkKind::atomic;
}

/// A read or a write of no bytes needs no key, but some adapters reserve 0.
constexpr std::uint32_t rkey_of_nothing = 1;

struct AtomicOperands {
    std::uint64_t value = 0;                 ///< To add, or to swap in.
    std::optional<std::uint64_t> expected{}; ///< Makes it a compare-and-swap.
};

/// One request to a link. The bytes of its head follow it in memory.
struct Work {
    Work* next = nullptr;
    void* owner = nullptr; ///< For the poster's own use.
    WorkKind kind = WorkKind::send;
    bool has_immediate = false;
    bool owns_sink = false; ///< Nothing else uses the `body` of this read, and what a failure leaves there is ignored.
    std::uint32_t head_capacity = 0;
    std::uint32_t head_size = 0;
    std::uint32_t immediate = 0; ///< A number for the peer to hear with a send or a write.
    /// Any memory: the link registers or copies it as needed. Only an answer writes to it.
    Bytes body{};
    std::size_t whole_size = 0; ///< That of the transfer or message of which `body` is a piece.
    std::uint64_t remote_address = 0;
    std::uint32_t rkey = 0;
    /// Set if `body` is registered already, with the rights that this work needs.
    const Registration* registration = nullptr;

    std::byte* head_data() { return reinterpret_cast<std::byte*>(this + 1); }
    Bytes head() { return {head_data(), head_size}; }
    std::size_t size() const { return head_size + body.size(); }
    /// The bytes in [from, to) of the two together: those in the head, and those in the body.
    std::pair<Bytes, Bytes> slice(std::size_t from, std::size_t to) {
        const auto in_body = [this](std::size_t offset) { return offset - std::min<std::size_t>(offset, head_size); };
        return {slice_of(head(), from, to), slice_of(body, in_body(from), in_body(to))};
    }
    /// Whether the link may carry it out in several pieces.
    bool may_split() const { return kind == WorkKind::read || (kind == WorkKind::write && !has_immediate); }
    std::byte* sink() const { return const_cast<std::byte*>(body.data()); }
    /// An atomic has these in place of a head.
    const AtomicOperands& operands() const { return *std::launder(reinterpret_cast<const AtomicOperands*>(this + 1)); }
};

struct WorkDeleter {
    void operator()(Work* work) const noexcept { pool_free(work, sizeof(Work) + work->head_capacity); }
};

using WorkPtr = std::unique_ptr<Work, WorkDeleter>;
using WorkQueue = Fifo<Work, WorkDeleter>;

inline WorkPtr make_work(WorkKind kind, std::size_t head_capacity = 0) {
    void* memory = pool_allocate(sizeof(Work) + head_capacity);
    if (!memory) throw std::bad_alloc();
    return WorkPtr(new (memory) Work{.kind = kind, .head_capacity = static_cast<std::uint32_t>(head_capacity)});
}

} // namespace uvrdma::detail
