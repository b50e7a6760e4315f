#pragma once

#include "endpoint/framed/framer.hpp"
#include "memory/receive_budget.hpp"

namespace uvrdma::detail {

/// Decides how much credit one connection grants, and takes its growth from the session's budget. The window and
/// the receives double when the peer had to wait, and go back to their first sizes when it is idle.
class WindowBudget final : private ReceiveBudget::Borrower {
public:
    /// `wake` has the connection run, so that its framer gets a turn.
    WindowBudget(ReceiveBudget& budget, Framer& framer, Callback<void()> wake)
        : budget_(budget), framer_(framer), wake_(std::move(wake)) {}

    /// A peer that does not refund credit gets no growth.
    void start(Link& link, std::size_t max_receives, bool peer_refunds);
    /// The link is gone: gives all growth back to the budget.
    void stop();

    /// Takes the flags of a frame whose header has been applied.
    void on_flags(std::uint16_t flags);
    /// An offer takes next to no credit, although its peer is busy.
    void on_fetched() { has_fetched_ = true; }
    /// False if the peer did not have that much to spare.
    bool on_refund(std::uint32_t amount);

    /// Answers the peer's requests for more, as far as it has earned that and the budget allows.
    void grow_as_requested() {
        if (requests_ != 0) answer_requests();
    }

private:
    void answer_requests();
    void grow_window();
    void grow_receives();
    void review_growth() override;
    bool was_busy() const;
    void recall_spare_credit();
    void give_back_unused();

    ReceiveBudget& budget_;
    Framer& framer_;
    Callback<void()> wake_;
    Link* link_ = nullptr;
    std::size_t window_growth_ = 0; ///< What it has taken of the budget.
    std::size_t added_receives_ = 0;
    std::size_t max_receives_ = 0;
    std::uint64_t window_released_ = 0; ///< At the last review.
    std::uint64_t receives_released_ = 0;
    std::uint16_t requests_ = 0;      ///< The frame flags that are still to be answered.
    bool has_asked_for_more_ = false; ///< Since the last review.
    bool has_fetched_ = false;        ///< Since the last review.
    bool peer_refunds_ = false;
    bool awaits_refund_ = false;
};

} // namespace uvrdma::detail
