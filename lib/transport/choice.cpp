#include "transport/choice.hpp"

#include "base/environment.hpp"
#include "base/errors.hpp"

#include <algorithm>
#include <cstdlib>

namespace uvrdma::detail {
namespace {

constexpr std::size_t max_addresses = 64;

Transport transport_from_environment() {
    const std::string name = word_in_environment("UVRDMA_TRANSPORT");
    if (name.empty() || name == "automatic") return Transport::automatic;

    std::string choices;
    for (const TransportEntry& entry : all_transports()) {
        if (name == entry.name) return entry.transport;
        if (!choices.empty()) choices += ", ";
        choices += entry.name;
    }
    const std::string as_typed = printable(std::getenv("UVRDMA_TRANSPORT"));
    throw Error(std::errc::invalid_argument,
                "UVRDMA_TRANSPORT is \"" + as_typed + "\": use " + choices + " or automatic");
}

/// Lets the two families take turns, in case one of them is broken (RFC 8305 section 4).
std::vector<Address> interleave_families(std::vector<Address> peers) {
    for (auto next = peers.begin() + 1; next < peers.end(); ++next) {
        const int last_family = std::prev(next)->family();
        const auto other =
            std::find_if(next, peers.end(), [&](const Address& peer) { return peer.family() != last_family; });
        if (other != peers.end()) std::rotate(next, other, other + 1);
    }
    peers.resize(std::min(peers.size(), max_addresses));
    return peers;
}

} // namespace

Transport with_environment(Transport asked) {
    if (asked == Transport::automatic) return transport_from_environment();
    require_argument(find_transport(asked) != nullptr, "transport must be a value of uvrdma::Transport");
    return asked;
}

bool allows_shared_memory(const Options& options) {
    const bool is_free_to_choose = options.transport == Transport::automatic && options.protocol == Protocol::framed;
    return is_free_to_choose && !options.disable_shared_memory && environment_allows_shared_memory();
}

bool offers_move(const Options& options, Transport transport, const LinkFacts& link) {
    return !options.disable_shared_memory && link.may_move && find_transport(transport)->start_move != nullptr;
}

std::span<const TransportEntry> preferred_transports() {
    return all_transports().first(all_transports().size() - 1);
}

Transport adapters_transport() {
    return all_transports().front().transport;
}

Transport fallback_transport() {
    return all_transports().back().transport;
}

bool can_fall_back(Transport asked, Transport tried) {
    return asked == Transport::automatic && tried != fallback_transport();
}

RoutePlan plan_routes(Transport asked, const std::vector<Address>& peers) {
    const bool is_automatic = asked == Transport::automatic;
    const std::vector<Address> in_order = interleave_families(peers);
    RoutePlan plan;
    for (const TransportEntry& entry : all_transports()) {
        if (!is_automatic && entry.transport != asked) continue;
        for (const Address& peer : in_order) {
            // A transport that is forced is tried in any case, so that its own error says what is wrong.
            const char* objection = is_automatic ? entry.why_not_connect_to(peer) : nullptr;
            if (objection) {
                plan.fallback_reason = objection;
            } else {
                plan.routes.push_back({entry.transport, peer});
            }
        }
    }
    return plan;
}

} // namespace uvrdma::detail
