#include "transport/verbs/queue_plans.hpp"

#include "transport/verbs/chunk_pool.hpp"
#include "transport/verbs/locked_memory.hpp"

namespace uvrdma::detail::verbs {
namespace {

/// A plan that a link gets if it is among the first `max_links`, and so much locked memory is left for each of those.
struct Tier {
    std::size_t max_links;
    std::size_t room_per_link;
    QueuePlan plan;
};

// With the 2 reserved receives and 15 sends, a completion queue then has 31 entries. Some devices add one and round up
// to a power of two.
constexpr std::size_t max_small_receives = 14;

constexpr std::array tiers{
    Tier{32, mebibyte, {.receive_size = small_chunk_size, .receives = 4, .max_receives = 64}},
    Tier{128,
         64 * kibibyte,
         {.receive_size = small_chunk_size, .receives = 2, .max_receives = max_small_receives, .is_small = true}},
};
// Its two receives, the two reserved ones and the link's own chunk share one page.
constexpr QueuePlan smallest_plan{
    .receive_size = 816, .receives = 2, .max_receives = max_small_receives, .is_small = true};

std::atomic<std::size_t>& link_count() {
    static std::atomic<std::size_t> count;
    static ForkDetector forks;
    if (forks.has_forked()) {
        forks.reset();
        count = 0; // the links have stayed with the parent
    }
    return count;
}

} // namespace

CountedLink::CountedLink() {
    ++link_count();
}

CountedLink::~CountedLink() {
    if (!forks_.has_forked()) --link_count();
}

QueuePlan plan_next_links_queues() {
    recount_locked_memory();
    const std::size_t links = link_count() + 1;
    for (const Tier& tier : tiers) {
        if (links <= tier.max_links && links * tier.room_per_link <= locked_memory().left()) return tier.plan;
    }
    return smallest_plan;
}

} // namespace uvrdma::detail::verbs
