#pragma once

#include "endpoint/framed/framer.hpp"
#include "memory/receive_budget.hpp"

namespace uvrdma::detail {

/// Decides how much credit one connection grants, and keeps its account with the session's budget. The window and
/// the receives double when the peer had to wait, and go back to their first sizes when it is idle.
class CreditSizer final : private ReceiveBudget::Borrower {
public:
    /// `wake` has the connection run, so that its framer gets a turn.
    CreditSizer(ReceiveBudget& budget, Framer& framer, Callback<void()> wake)
        : budget_(budget), framer_(framer), wake_(std::move(wake)) {}

    /// Takes the first window from the budget, or throws an Error.
    void reserve(std::size_t window, std::size_t max_receives);
    /// For the framed protocol, once the peer's hello is there.
    void start(Link& link, bool peer_refunds);
    /// The link is gone: gives back all of the budget but `bytes`.
    void keep_only(std::size_t bytes);

    /// Takes the flags of a frame whose header has been applied.
    void on_flags(std::uint16_t flags);
    /// False if the peer did not have that much to spare.
    bool on_refund(std::uint32_t amount);

    bool has_wishes() const { return wishes_ != 0; }
    void grant_wishes();

private:
    void review_growth() override;
    bool was_busy();
    void recall();
    void give_back_unused();

    ReceiveBudget& budget_;
    Framer& framer_;
    Callback<void()> wake_;
    Link* link_ = nullptr;
    std::size_t reserved_ = 0;      ///< Of the budget, without growth.
    std::size_t window_growth_ = 0; ///< Of the budget.
    std::size_t added_receives_ = 0;
    std::size_t max_receives_ = 0;
    std::uint64_t window_released_ = 0; ///< At the last review.
    std::uint64_t receives_released_ = 0;
    std::uint16_t wishes_ = 0; ///< Frame flags.
    bool has_wished_ = false;  ///< Since the last review.
    bool peer_refunds_ = false;
    bool awaits_refund_ = false;
};

} // namespace uvrdma::detail
