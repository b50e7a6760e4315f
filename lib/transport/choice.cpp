#include "transport/choice.hpp"

#include "base/errors.hpp"

#include <cctype>
#include <cstdlib>

namespace uvrdma::detail {
namespace {

std::string lower_case_without_blanks(std::string_view text) {
    std::string clean;
    for (const char typed : text) {
        const auto character = static_cast<unsigned char>(typed);
        if (std::isspace(character) == 0) clean += static_cast<char>(std::tolower(character));
    }
    return clean;
}

Transport transport_from_environment() {
    const char* setting = std::getenv("UVRDMA_TRANSPORT");
    const std::string name = lower_case_without_blanks(setting ? setting : "");
    if (name.empty() || name == "automatic") return Transport::automatic;

    std::string choices;
    for (const TransportEntry& entry : all_transports()) {
        if (name == entry.name) return entry.transport;
        if (!choices.empty()) choices += ", ";
        choices += entry.name;
    }
    throw Error(std::errc::invalid_argument,
                "UVRDMA_TRANSPORT is \"" + printable(setting) + "\": use " + choices + " or automatic");
}

} // namespace

Transport with_environment(Transport asked) {
    if (asked == Transport::automatic) return transport_from_environment();
    require_argument(find_transport(asked) != nullptr, "transport must be a value of uvrdma::Transport");
    return asked;
}

std::span<const TransportEntry> preferred_transports() {
    return all_transports().first(all_transports().size() - 1);
}

Transport fallback_transport() {
    return all_transports().back().transport;
}

bool can_fall_back(Transport asked, Transport tried) {
    return asked == Transport::automatic && tried != fallback_transport();
}

RoutePlan plan_routes(Transport asked, const std::vector<Address>& peers) {
    const bool is_automatic = asked == Transport::automatic;
    RoutePlan plan;
    for (const TransportEntry& entry : all_transports()) {
        if (!is_automatic && entry.transport != asked) continue;
        for (const Address& peer : peers) {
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
