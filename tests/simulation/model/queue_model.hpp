#pragma once

#include "simulation/model/lane.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace test {

/// The bytes that the library holds for one operation, beside its fixed cost. It is free to copy short loans.
struct Held {
    std::size_t least = 0;
    std::size_t most = 0;
};

/// What counts against one endpoint's `max_queued_bytes`. It has two bounds, because nothing tells just when an
/// operation with no callback ends. Calls and answers never enter it.
class QueueModel {
public:
    using Id = std::uint64_t;

    void set_limit(std::size_t max_queued_bytes) { limit_ = max_queued_bytes; }

    /// Whether all that is started now must fail.
    bool is_refusing() const { return refusal_.has_value(); }
    bool must_have_room() const { return !is_refusing() && counted().most < limit_; }
    bool may_have_room() const { return !is_refusing() && counted().least < limit_; }
    bool must_be_half_empty() const { return !is_refusing() && counted().most <= limit_ / 2; }
    bool may_be_half_empty() const { return !is_refusing() && counted().least <= limit_ / 2; }

    /// An operation with no callback has no `id`.
    void add(std::optional<Id> id, Lane lane, Held held) { entries_.push_back({id, lane, held}); }
    void note_refusal(Id id);
    void note_callback(Id id);
    /// `queued_bytes()` is 0.
    void note_empty();

private:
    struct Entry {
        std::optional<Id> id;
        Lane lane;
        Held held;
    };

    Held counted() const;

    std::size_t limit_ = 0;
    std::vector<Entry> entries_; ///< The oldest is first.
    std::optional<Id> refusal_;
};

} // namespace test
