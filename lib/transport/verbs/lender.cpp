#include "transport/verbs/lender.hpp"

namespace uvrdma::detail::verbs {
namespace {

using Verdict = Loan::Verdict;

// Without `local_write`, Linux may pin its shared page of zeros in place of a page that is still untouched.
constexpr Rights rights_of_lent_chunks{.local_write = true, .remote_read = true};

/// How many of the bytes may share one chunk. A long extent is left to begin a loan of its own, because it may need no
/// copy.
std::size_t size_to_copy(const Unsent& unsent) {
    std::size_t size = unsent.extent(0).size();
    for (std::size_t index = 1; size < large_chunk_size; ++index) {
        const Bytes extent = unsent.extent(index);
        if (extent.empty() || extent.size() >= min_lent_size) break;
        size += extent.size();
    }
    return std::min(size, large_chunk_size);
}

void copy_first_bytes(const Unsent& unsent, MutableBytes target) {
    for (std::size_t index = 0; !target.empty(); ++index) {
        const Bytes bytes = slice_of(unsent.extent(index), 0, target.size());
        copy_bytes(target.data(), bytes);
        target = target.subspan(bytes.size());
    }
}

} // namespace

Lender::Lender(Loop& loop, Device& device)
    : device_(device), pool_({loop, device.domain(), rights_of_lent_chunks}, large_chunk_size, Need::optional) {}

Loan Lender::lend(const Unsent& unsent) {
    const std::size_t size = size_to_copy(unsent);
    if (size <= unsent.frame_size) return {Verdict::too_short};

    // A loan cannot be called back. So a peer that may not want the message yet gets one chunk, until it has read that.
    if (registered_bytes() == 0) is_peer_reading_ = false;
    if (!is_peer_reading_) return open_.empty() ? copy_and_lend(unsent, size) : Loan{Verdict::must_wait};

    // On siw, a read that is under way goes on when its key is revoked, and would see what the memory holds next.
    if (unsent.begins_long() && pays_to_register(unsent.whole_size) && !device_.is_siw()) {
        Loan loan = register_and_lend(unsent.extent(0));
        if (loan.verdict != Verdict::impossible) return loan;
    }
    return copy_and_lend(unsent, size);
}

Loan Lender::register_and_lend(Bytes bytes) {
    auto open = std::make_unique<OpenLoan>();
    Loan loan = lend_in_place(device_.domain(), bytes);
    // Earlier loans free their locked memory when the peer reads them. With only one, the peer would be idle meanwhile.
    const bool is_worth_waiting = bytes_in_place_ > bytes.size();
    if (loan.verdict != Verdict::made) return {is_worth_waiting ? Verdict::must_wait : Verdict::impossible};
    open->registration = std::move(loan.registration);
    open->size = loan.size;
    open_.push(std::move(open));
    bytes_in_place_ += loan.size;
    return loan;
}

Loan Lender::copy_and_lend(const Unsent& unsent, std::size_t size) {
    if (chunks_in_use_ == large_chunks_per_link) return {Verdict::must_wait};
    auto open = std::make_unique<OpenLoan>();
    open->chunk = pool_.take();
    if (!open->chunk) return {chunks_in_use_ > 0 ? Verdict::must_wait : Verdict::impossible};
    copy_first_bytes(unsent, {open->chunk.data(), size});
    Loan loan{Verdict::made, open->chunk.address(), open->chunk.rkey(), size};
    loan.is_urgent = true;
    open_.push(std::move(open));
    ++chunks_in_use_;
    return loan;
}

void Lender::end_oldest_loan() {
    const auto oldest = open_.pop();
    is_peer_reading_ = true;
    if (oldest->chunk) {
        --chunks_in_use_;
    } else {
        bytes_in_place_ -= oldest->size;
    }
}

} // namespace uvrdma::detail::verbs
