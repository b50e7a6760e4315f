#pragma once

#include "simulation/model/lane.hpp"
#include "simulation/seed.hpp"

namespace test {

/// Measures a wait by the round trips that one side completes meanwhile, one after the other. So a slow network is not
/// taken for starvation, but a steady load that passes something by is.
class RoundClock {
public:
    /// What anything may take, even with nothing queued before it.
    static constexpr std::uint64_t patience = 150;

    std::uint64_t now() const { return rounds_; }

    /// A read, an atomic, a flush or a call that was started at `began` has been answered.
    void note_round_trip(std::uint64_t began, bool peer_takes_messages) {
        if (began != rounds_) return;
        ++rounds_;
        if (peer_takes_messages) ++unpaused_rounds_;
    }

    /// For something that has just been queued. The smallest frames need a round for every few hundred bytes.
    std::uint64_t last_round(Lane lane, std::size_t queued_bytes) const {
        return rounds_of(lane) + patience + queued_bytes / 32;
    }
    void check_in_time(Lane lane, std::uint64_t last_round) const {
        require(rounds_of(lane) <= last_round, "nothing starves under a steady load");
    }

private:
    std::uint64_t rounds_of(Lane lane) const { return lane == Lane::messages ? unpaused_rounds_ : rounds_; }

    std::uint64_t rounds_ = 0;
    std::uint64_t unpaused_rounds_ = 0;
};

} // namespace test
