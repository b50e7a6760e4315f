#include "look_up.hpp"

#include "program.hpp"

namespace tool {

using detail::Address;

std::vector<Address> look_up(const std::string& text) try {
    const auto [host, port] = detail::parse_address(text);
    if (host.empty()) return {Address::any(AF_INET6, port), Address::any(AF_INET, port)};
    if (const auto address = Address::numeric(host, port)) return {*address};
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    uv_getaddrinfo_t request{};
    if (uv_getaddrinfo(Program::loop(), &request, nullptr, host.c_str(), nullptr, &hints) != 0) {
        throw Error(Errc::unknown_host, "unknown host");
    }
    std::vector<Address> found;
    for (const addrinfo* entry = request.addrinfo; entry; entry = entry->ai_next)
        found.push_back(Address(entry->ai_addr).with_port(port));
    uv_freeaddrinfo(request.addrinfo);
    return found;
} catch (const Error& error) {
    throw Error(error.code(), text + ": " + error.message());
}

} // namespace tool
