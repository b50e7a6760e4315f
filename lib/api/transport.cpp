#include "transport/table.hpp"

namespace uvrdma {

const char* to_string(Transport transport) noexcept {
    const detail::TransportEntry* entry = detail::find_transport(transport);
    return entry ? entry->name : "automatic";
}

} // namespace uvrdma
