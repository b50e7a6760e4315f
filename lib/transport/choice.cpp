#include "transport/choice.hpp"

#include "base/errors.hpp"

#include <cctype>
#include <cstdlib>

namespace uvrdma::detail {

Transport transport_from_environment() {
    const char* setting = std::getenv("UVRDMA_TRANSPORT");
    std::string name;
    for (const char typed : std::string_view(setting ? setting : "")) {
        const auto character = static_cast<unsigned char>(typed);
        if (std::isspace(character) == 0) name += static_cast<char>(std::tolower(character));
    }
    if (name.empty()) return Transport::automatic;
    for (const Transport transport : {Transport::automatic, Transport::verbs, Transport::software}) {
        if (name == to_string(transport)) return transport;
    }
    throw Error(std::errc::invalid_argument,
                "UVRDMA_TRANSPORT is \"" + printable(setting) + "\": use verbs, software or automatic");
}

const char* why_not_verbs(const Address& address) {
    return address.is_loopback() ? "no RDMA device serves a loopback address" : nullptr;
}

const char* why_not_verbs_to(const Address& peer) {
    return peer.is_any() ? "the wildcard address leads to loopback, which no RDMA device serves" : why_not_verbs(peer);
}

} // namespace uvrdma::detail
