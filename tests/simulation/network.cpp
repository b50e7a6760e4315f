#include "simulation/network.hpp"

#include "simulation/simulated_link.hpp"

#include <algorithm>

namespace test {

Traits::Traits(Dice& dice, bool is_stormy)
    : stormy(is_stormy), transport(dice.one_in(3) ? Transport::software : Transport::verbs) {
    queues.receive_size = dice.one_in(2) ? 4096 : 256 + dice.size(15);
    queues.receives = 2 + dice.size(3);
    queues.max_receives = queues.receives + dice.size(4);
    small_queues = {std::min<std::size_t>(queues.receive_size, 816), 2, 2 + dice.size(4), true};
    facts.max_transfer = dice.one_in(4) ? 32 * kibibyte + dice.size(15) : mebibyte;
    facts.max_head = queues.receive_size;
    facts.max_transfer = std::max(facts.max_transfer, facts.max_head);
    facts.max_reads = 1 + dice.size(3);
    facts.has_atomics = true;
    facts.local = facts.peer = Address::parse_source("192.0.2.1:7471");
    is_iwarp = transport == Transport::software || dice.one_in(2);
    facts.host_may_reject = !is_iwarp;
    facts.has_device = transport == Transport::verbs;
    lockable_bytes = dice.below(4) * 100 * kibibyte;
}

Traits Traits::on_software() const {
    Traits made = *this;
    made.transport = Transport::software;
    made.is_iwarp = true;
    made.facts.host_may_reject = false;
    made.facts.has_device = false;
    // Other limits than the adapter's show whether a move takes up those of its new link.
    made.queues = {queues.receive_size + 256, queues.receives + 3, queues.max_receives + 3};
    made.facts.max_head = made.queues.receive_size;
    made.facts.max_transfer = std::max(made.facts.max_transfer, made.facts.max_head);
    return made;
}

class SimulatedDomain::Entry final : public Registration {
public:
    Entry(SimulatedDomain& domain, Bytes its_memory, Rights its_rights, std::size_t charge)
        : memory(its_memory), rights(its_rights), domain_(domain), charge_(charge) {
        rkey = lkey = domain.next_key_++;
        address = std::uint64_t{rkey} << 32;
        domain.entries_[rkey] = this;
        domain.optional_bytes_ += charge;
    }
    ~Entry() override {
        domain_.entries_.erase(rkey);
        domain_.optional_bytes_ -= charge_;
    }
    bool is_valid() const override { return domain_.entries_.contains(rkey); }

    Bytes memory;
    Rights rights;

private:
    SimulatedDomain& domain_;
    std::size_t charge_;
};

RegistrationPtr SimulatedDomain::register_memory(Bytes memory, Rights rights, Need need) {
    const bool fails = traits_.stormy && dice_.one_in(20);
    if (is_essential(need) && fails) throw Error(Errc::locked_memory, "simulated");
    if (!is_essential(need) && (fails || optional_bytes_ + memory.size() > traits_.lockable_bytes)) return nullptr;
    return std::make_unique<Entry>(*this, memory, rights, is_essential(need) ? 0 : memory.size());
}

std::byte* SimulatedDomain::reach(std::uint32_t key, std::uint64_t address, std::size_t size,
                                  bool Rights::*right) const {
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    const Entry& entry = *found->second;
    const std::uint64_t offset = address - entry.address;
    if (!(entry.rights.*right) || offset > entry.memory.size() || size > entry.memory.size() - offset) return nullptr;
    return const_cast<std::byte*>(entry.memory.data()) + offset;
}

namespace {

class SimulatedPort final : public Port {
public:
    SimulatedPort(Network& network, Transport transport) : network_(network), transport_(transport) {}
    ~SimulatedPort() override { network_.listeners.erase(transport_); }
    std::uint16_t number() const override { return 7471; }

private:
    Network& network_;
    Transport transport_;
};

class SimulatedFabric final : public Fabric {
public:
    SimulatedFabric(Network& network, const Traits& traits, Loop& loop)
        : home{network, traits, loop, network.domains.emplace_back(traits, network.dice)} {}
    ~SimulatedFabric() override { home.domain.revoke_all(); }

    Transport transport() const override { return home.traits.transport; }
    QueuePlan plan_frame_queues() const override {
        const bool is_small = home.traits.facts.has_device && home.network.dice.one_in(4);
        return is_small ? home.traits.small_queues : home.traits.queues;
    }

    std::unique_ptr<Port> listen(const PortSettings& /*settings*/, PortEvents& events) override {
        if (home.network.mishap()) throw Error(std::errc::too_many_files_open, "simulated");
        auto port = std::make_unique<SimulatedPort>(home.network, transport());
        const heap::Shielded shielded;
        home.network.listeners[transport()] = &events;
        home.network.listeners_loop = &home.loop;
        return port;
    }

    LinkPtr connect(const Address& /*peer*/, const std::optional<Address>& /*source*/, const LinkSettings& settings,
                    LinkEvents& events) override {
        if (home.network.mishap()) throw Error(std::errc::too_many_files_open, "simulated");
        if (home.network.needs_moves && home.traits.facts.has_device && !settings.is_for_move) {
            throw Error(std::errc::no_such_device, "simulated");
        }
        return SimulatedLink::connect(home, settings, events);
    }

    SimulatedLink::Home home;
};

} // namespace

SimulatedLink::Home& SimulatedLink::home_of(Fabric& fabric) {
    return static_cast<SimulatedFabric&>(fabric).home;
}

std::unique_ptr<Fabric> Network::make_fabric(Transport transport, Loop& loop) {
    return std::make_unique<SimulatedFabric>(*this, transport == traits.transport ? traits : softwares_traits, loop);
}

bool Network::step() {
    const std::size_t first = dice.below(links.size() + 1);
    for (std::size_t index = 0; index < links.size(); ++index) {
        if (links[(first + index) % links.size()]->step()) return true;
    }
    return false;
}

bool Network::has_leaks() const {
    return !listeners.empty() || !links.empty() ||
           std::any_of(domains.begin(), domains.end(), [](const auto& domain) { return !domain.is_empty(); });
}

} // namespace test
