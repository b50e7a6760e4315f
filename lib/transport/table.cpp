#include "transport/table.hpp"

#include "transport/iwarp/fabric.hpp"
#include "transport/shm/start_move.hpp"
#include "transport/verbs/fabric.hpp"
#include "transport/verbs/reach.hpp"
#include "transport/verbs/repeats.hpp"

#include <array>

namespace uvrdma::detail {
namespace {

constexpr std::array table{
    TransportEntry{
        .transport = Transport::verbs,
        .name = "verbs",
        .make_fabric = verbs::make_fabric,
        .why_not_listen_on = verbs::why_not_listen_on,
        .why_not_connect_to = verbs::why_not_connect_to,
        .max_repeats = verbs::max_repeats,
    },
    TransportEntry{
        .transport = Transport::software,
        .name = "software",
        .make_fabric = iwarp::make_fabric,
        .start_move = shm::start_move,
    },
};

} // namespace

std::span<const TransportEntry> all_transports() {
    return table;
}

const TransportEntry* find_transport(Transport transport) {
    for (const TransportEntry& entry : table) {
        if (entry.transport == transport) return &entry;
    }
    return nullptr;
}

std::unique_ptr<Fabric> make_fabric(Transport transport, Loop& loop, const SessionOptions& options) {
    return find_transport(transport)->make_fabric(loop, options);
}

} // namespace uvrdma::detail
