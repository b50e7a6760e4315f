#pragma once

#include "endpoint/framed/framer.hpp"
#include "loop/reviews.hpp"
#include "transport/fabric.hpp"

namespace uvrdma::detail {

/// Decides how much credit one connection grants. The window and the receives double when the peer had to wait, and
/// go back to their first sizes when its load no longer fills them.
class CreditGrowth final : private Elastic {
public:
    /// `wake` has the connection run, so that its framer gets a turn.
    CreditGrowth(Loop& loop, Budget& receive_budget, Framer& framer, Callback<void()> wake)
        : loop_(loop), window_lease_(receive_budget, Need::optional), framer_(framer), wake_(std::move(wake)) {}

    /// A peer that does not refund credit gets no growth.
    void start(Link& link, const QueuePlan& plan, bool peer_refunds);
    /// The link is gone: gives all growth back.
    void stop();

    /// Takes the flags of a frame whose header has been applied.
    void on_flags(std::uint16_t flags);
    /// An offer takes next to no credit, although its peer is busy.
    void on_fetched(std::size_t size) { fetched_ += size; }
    /// False if the peer did not have that much to spare.
    bool on_refund(std::uint32_t amount);

    /// Answers the peer's requests for more, as far as it has earned that and the budgets allow.
    void grow_as_requested() {
        if (requests_ != 0) answer_requests();
    }

private:
    void answer_requests();
    void withhold_growth();
    void grow_window();
    void grow_receives();
    bool shrink_to_load() override;
    bool must_give_way();
    void recall_spare_credit();

    Loop& loop_;
    Budget::Lease window_lease_; ///< Covers the window's growth.
    Framer& framer_;
    Callback<void()> wake_;
    Link* link_ = nullptr;
    QueuePlan plan_;
    std::uint64_t fetched_ = 0;
    std::uint64_t taken_at_review_ = 0; ///< All bytes that had been released or fetched by the last review.
    std::uint16_t requests_ = 0;        ///< The frame flags that are still to be answered.
    bool has_grown_ = false;            ///< Since the last review.
    bool is_giving_way_ = false;
    bool peer_refunds_ = false;
    bool awaits_refund_ = false;
};

} // namespace uvrdma::detail
