#include "transport/verbs/lender.hpp"

namespace uvrdma::detail::verbs {
namespace {

using Verdict = Loan::Verdict;

constexpr std::size_t max_windows_per_link = 8;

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

Lender::Lender(Loop& loop, Device& device, rdma_cm_id& id, SendQueue& sends, bool may_bind)
    : device_(device), id_(id), sends_(sends), uses_windows_(may_bind && find_out_about_windows(device, id)),
      pool_({loop, device.domain(), rights_of_lent_chunks}, large_chunk_size, Need::optional) {
    free_windows_.reserve(max_windows_per_link);
}

Loan Lender::lend(const Unsent& unsent) {
    const std::size_t size = size_to_copy(unsent);
    if (size <= unsent.frame_size) return {Verdict::too_short};
    if (uses_windows_ && unsent.begins_long()) {
        Loan loan = lend_through_window(unsent);
        if (loan.verdict != Verdict::impossible) return loan;
    }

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

Loan Lender::lend_through_window(const Unsent& unsent) {
    const auto region = std::static_pointer_cast<MemoryRegion>(unsent.find_registration(device_.domain()));
    if (!region || !region->takes_windows()) return {Verdict::impossible};
    const bool is_all_for_peer = unsent.whole_size == region->size();
    if (!is_all_for_peer && !are_windows_exact(device_, id_)) return {Verdict::impossible};
    if (windows_in_use_ == max_windows_per_link) return {Verdict::must_wait};
    std::optional<MemoryRegion::Claim> claim = MemoryRegion::Claim::try_make(region);
    if (!claim) return {Verdict::impossible};
    auto open = std::make_unique<OpenLoan>();
    open->claim.emplace(std::move(*claim));
    open->window = take_window();
    if (!open->window) return {Verdict::impossible};

    const Bytes bytes = unsent.extent(0);
    Loan loan{Verdict::made, region->address_of(bytes), open->window.key(), bytes.size()};
    loan.ending = make_work(WorkKind::end_loan);
    loan.ending->rkey = loan.rkey;
    sends_.post_binding(open->window.make_binding(*region, bytes));
    open_.push(std::move(open));
    ++windows_in_use_;
    return loan;
}

MemoryWindow Lender::take_window() {
    if (free_windows_.empty()) return MemoryWindow(device_.domain());
    MemoryWindow window = std::move(free_windows_.back());
    free_windows_.pop_back();
    return window;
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
    auto oldest = open_.pop();
    is_peer_reading_ = true;
    if (oldest->window) {
        ending_.push(std::move(oldest));
    } else if (oldest->chunk) {
        --chunks_in_use_;
    } else {
        bytes_in_place_ -= oldest->size;
    }
}

void Lender::on_window_invalidated() {
    const auto oldest = ending_.pop();
    oldest->window.note_invalidated();
    free_windows_.push_back(std::move(oldest->window));
    --windows_in_use_;
}

} // namespace uvrdma::detail::verbs
