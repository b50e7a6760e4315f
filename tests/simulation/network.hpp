#pragma once

#include "loop/loop.hpp"
#include "simulation/heap.hpp"
#include "simulation/seed.hpp"
#include "transport/fabric.hpp"

#include <deque>
#include <functional>
#include <map>

namespace test {

using namespace uvrdma;
using namespace uvrdma::detail;

class SimulatedLink;

/// What a run's fabric is like. It is drawn from the seed.
struct Traits {
    Traits(Dice& dice, bool is_stormy);

    /// Those of a software transport beside this one.
    Traits on_software() const;

    bool stormy; ///< Calls fail, links break and timers fire early.
    Transport transport;
    bool is_iwarp;
    QueuePlan queues;
    QueuePlan small_queues; ///< Any link may get these instead.
    LinkFacts facts;
    std::size_t lockable_bytes; ///< For registrations that are not essential.
    /// For showing that the checks can fail: so many fewer receives are posted than were asked for.
    std::size_t stolen_receives = 0;
};

/// One session's keys.
class SimulatedDomain final : public Domain {
public:
    SimulatedDomain(const Traits& traits, Dice& dice) : traits_(traits), dice_(dice) {}

    RegistrationPtr register_memory(Bytes memory, Rights rights, Need need) override;
    /// Null unless `key` allows this.
    std::byte* reach(std::uint32_t key, std::uint64_t address, std::size_t size, bool Rights::*right) const;
    void revoke_all() { entries_.clear(); }
    bool is_empty() const { return entries_.empty(); }

private:
    class Entry;

    const Traits& traits_;
    Dice& dice_;
    std::map<std::uint32_t, Entry*> entries_;
    std::uint32_t next_key_ = 100;
    std::size_t optional_bytes_ = 0;
};

/// The transport of a simulation. Nothing happens in it but by `step`.
class Network {
public:
    /// If it `needs_moves`, it has a software transport too, and only a move gets through to the adapter.
    Network(Dice& its_dice, const Traits& its_traits, bool its_need_for_moves)
        : dice(its_dice), traits(its_traits), needs_moves(its_need_for_moves) {}

    std::unique_ptr<Fabric> make_fabric(Transport transport, Loop& loop);
    /// Lets one thing happen, out of all that could. False if nothing could.
    bool step();
    /// Whether a call is to fail.
    bool mishap() { return traits.stormy && dice.one_in(40); }
    bool has_leaks() const;

    Dice& dice;
    const Traits& traits;
    const Traits softwares_traits = traits.on_software();
    bool needs_moves;
    std::vector<SimulatedLink*> links;
    std::deque<SimulatedDomain> domains;
    std::map<Transport, PortEvents*> listeners;
    Loop* listeners_loop = nullptr;
};

} // namespace test
