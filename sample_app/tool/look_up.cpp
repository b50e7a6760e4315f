#include "look_up.hpp"

#include "base/errors.hpp"
#include "net/resolver.hpp"
#include "program.hpp"

namespace tool {

using detail::Address;

std::vector<Address> look_up(const std::string& text) try {
    const detail::HostAndPort name = detail::parse_address(text);
    if (name.host.empty()) return {Address::any(AF_INET6, name.port), Address::any(AF_INET, name.port)};
    return detail::resolve(Program::loop(), name);
} catch (const Error& error) {
    throw detail::in_context(text, error);
}

std::string with_port(const std::string& text, std::uint16_t port) {
    const std::string trimmed(detail::trim(text));
    if (const auto bare = Address::numeric(trimmed, port)) return bare->to_string();
    const bool lacks_port = trimmed.find(':') == std::string::npos || trimmed.ends_with(']');
    return lacks_port ? trimmed + ":" + std::to_string(port) : trimmed;
}

} // namespace tool
