#include "addresses.hpp"

#include "net/resolver.hpp"
#include "program.hpp"
#include "text.hpp"
#include "transport/verbs/reach.hpp"

namespace tool {

std::vector<Address> look_up(const std::string& text) {
    try {
        const auto name = parse_address(text);
        if (name.host.empty()) return {Address::any(AF_INET6, name.port), Address::any(AF_INET, name.port)};
        return detail::resolve(Program::loop(), name);
    } catch (const Error& error) {
        throw Error(error.code(), text + ": " + error.message());
    }
}

std::string with_port(const std::string& text, std::uint16_t port) {
    const std::string trimmed = trim(text);
    const std::optional<Address> ip_address = Address::numeric(trimmed, port);
    if (ip_address) return ip_address->to_string();
    const bool lacks_port = trimmed.find(':') == std::string::npos || trimmed.ends_with(']');
    return lacks_port ? trimmed + ":" + std::to_string(port) : trimmed;
}

const char* why_no_device_serves(const Address& address) {
    return detail::verbs::why_not_listen_on(address);
}

} // namespace tool
