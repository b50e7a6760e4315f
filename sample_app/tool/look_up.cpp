#include "look_up.hpp"

#include "program.hpp"
#include "support/errors.hpp"
#include "support/resolver.hpp"

namespace tool {

using detail::Address;

std::vector<Address> look_up(const std::string& text) try {
    const detail::HostAndPort name = detail::parse_address(text);
    if (name.host.empty()) return {Address::any(AF_INET6, name.port), Address::any(AF_INET, name.port)};
    return detail::resolve(Program::loop(), name);
} catch (const Error& error) {
    throw detail::in_context(text, error);
}

} // namespace tool
