#include "simulation/model/queue_model.hpp"

#include "simulation/seed.hpp"

#include <algorithm>

namespace test {

namespace {

constexpr std::size_t fixed_cost = 512;

} // namespace

void QueueModel::note_refusal(Id id) {
    if (!refusal_) refusal_ = id;
}

void QueueModel::note_callback(Id id) {
    if (refusal_ == id) refusal_.reset();
    const auto finished = std::ranges::find(entries_, std::optional(id), &Entry::id);
    if (finished == entries_.end()) return;
    const auto has_ended_silently = [lane = finished->lane](const Entry& entry) {
        return !entry.id && entry.lane == lane;
    };
    entries_.erase(std::remove_if(entries_.begin(), finished, has_ended_silently), std::next(finished));
}

void QueueModel::note_empty() {
    for (const Entry& entry : entries_) require(!entry.id, "an operation is in queued_bytes until its callback");
    entries_.clear();
}

/// Each bound leaves out the oldest of the operations that it counts.
Held QueueModel::counted() const {
    Held sum;
    bool has_passed_callback = false;
    for (const Entry& entry : entries_) {
        if (&entry != &entries_.front()) sum.most += fixed_cost + entry.held.most;
        if (!entry.id) continue;
        if (has_passed_callback) sum.least += fixed_cost + entry.held.least;
        has_passed_callback = true;
    }
    return sum;
}

} // namespace test
