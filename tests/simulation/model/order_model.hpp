#pragma once

#include "simulation/seed.hpp"
#include "simulation/virtual_loop.hpp"

#include <vector>

namespace test {

/// What was handed over before some moment.
struct Place {
    std::size_t items = 0;
    std::size_t writes = 0;
};

/// The messages, calls and answers that one side has in its queue or has sent, in the order in which they must arrive.
class OrderModel {
public:
    struct Item {
        Place place;
        std::uint64_t last_round; ///< See `RoundClock`.
        /// For an answer: the time from which its caller may have given up, and so would not see it.
        const std::uint64_t* given_up_at = nullptr;
        bool has_arrived = false;
    };

    std::size_t size() const { return items_.size(); }
    const Item& at(std::size_t position) const { return items_.at(position); }
    void add(const Item& item) { items_.push_back(item); }

    /// Whether the receiver has had all that it can see of the first `count`.
    bool have_arrived(std::size_t count) const {
        for (std::size_t position = passed_; position < count; ++position) {
            const Item& item = items_[position];
            const bool may_go_unseen = item.given_up_at && virtual_loop::now() >= *item.given_up_at;
            if (!item.has_arrived && !may_go_unseen) return false;
        }
        return true;
    }
    /// Whether something that was behind it has arrived.
    bool is_passed(std::size_t position) const { return position < passed_; }

    /// Something has arrived that was handed over behind the first `count`.
    void pass(std::size_t count) {
        require(have_arrived(count), rule);
        passed_ = std::max(passed_, count);
    }
    void note_arrival(std::size_t position) {
        require(!is_passed(position), rule);
        items_.at(position).has_arrived = true;
    }

private:
    static constexpr const char* rule =
        "messages, calls and answers arrive in the order in which they were handed over";

    std::vector<Item> items_;
    std::size_t passed_ = 0;
};

} // namespace test
