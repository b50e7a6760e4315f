#include "addresses.hpp"

#include "base/environment.hpp"
#include "net/interfaces.hpp"
#include "net/resolver.hpp"
#include "program.hpp"
#include "text.hpp"
#include "transport/shm/start_move.hpp"
#include "transport/verbs/reach.hpp"

#include <algorithm>
#include <charconv>

namespace tool {
namespace {

bool is_number(const std::string& text) {
    return !text.empty() && text.find_first_not_of("0123456789") == std::string::npos;
}

bool is_port(const std::string& text) {
    std::uint16_t port = 0;
    return is_number(text) && std::from_chars(text.data(), text.data() + text.size(), port).ec == std::errc();
}

bool is_ip_address(const std::string& text) {
    return Address::numeric(text, default_port).has_value();
}

/// "::1:80" is an IPv6 address, but its writer may well mean port 80 of ::1.
bool may_be_ipv6_address_with_port(const std::string& text) {
    const std::size_t last_colon = text.rfind(':');
    if (last_colon == std::string::npos || last_colon == text.find(':')) return false;
    return is_ip_address(text.substr(0, last_colon)) && is_port(text.substr(last_colon + 1));
}

void refuse_bare_number(const std::string& text, Side side) {
    if (!is_number(text)) return;
    if (!is_port(text)) {
        throw UsageError(in_quotes(text) + " is neither a host nor a port from 0 to 65535: write HOST:PORT");
    }
    const std::string fault = in_quotes(text) + " is only a port: write ";
    if (side == Side::connecting) throw UsageError(fault + "HOST:" + text);
    throw UsageError(fault + ":" + text + " to listen on all interfaces, or HOST:" + text + " to listen on one");
}

/// `operand` is what the user wrote, and `address` is what the tool has made of it.
void refuse_bad_address(const std::string& address, const std::string& operand) {
    try {
        parse_address(address);
    } catch (const Error& error) {
        throw UsageError(in_quotes(operand) + ": " + error.message());
    }
}

/// `host` is a text that lacks a port.
std::string add_port(const std::string& host, const std::string& port) {
    const bool is_bare_ipv6_address = is_ip_address(host) && host.find(':') != std::string::npos;
    if (is_bare_ipv6_address) return "[" + host + "]:" + port;
    if (host.ends_with(':')) return host + port;
    return host + ":" + port;
}

} // namespace

std::string read_address(const std::string& operand, Side side) {
    std::string address = trim(operand);
    // An empty shell variable must not open a listener to everyone, and a guess must not reach the wrong host.
    // The library refuses both texts as they stand, and says what to write.
    if (address.empty() || may_be_ipv6_address_with_port(address)) refuse_bad_address(address, operand);
    refuse_bare_number(address, side);
    if (lacks_port(address)) address = add_port(address, std::to_string(default_port));
    refuse_bad_address(address, operand);
    return address;
}

std::string read_tcp_address(const std::string& operand, Side side) {
    std::string address = read_address(operand, side);
    if (lacks_port(operand)) {
        throw UsageError("the TCP address has no default port: write " + add_port(trim(operand), "PORT"));
    }
    return address;
}

bool lacks_port(const std::string& operand) {
    const std::string text = trim(operand);
    const bool has_colon = text.find(':') != std::string::npos;
    return !has_colon || text.ends_with(':') || text.ends_with(']') || is_ip_address(text);
}

bool looks_like_address_or_port(const std::string& text) {
    const bool is_bracketed = text.starts_with('[') && text.ends_with(']');
    const std::string without_brackets = is_bracketed ? text.substr(1, text.size() - 2) : text;
    const std::string after_last_colon = split(text, ":").back();
    return is_ip_address(without_brackets) || is_port(after_last_colon);
}

std::vector<Address> look_up(const std::string& text) {
    try {
        const auto name = parse_address(text);
        if (name.host.empty()) return {Address::any(AF_INET6, name.port), Address::any(AF_INET, name.port)};
        return detail::resolve(Program::loop(), name);
    } catch (const Error& error) {
        throw Error(error.code(), text + ": " + error.message());
    }
}

bool would_share_memory(const Address& address) {
    using namespace uvrdma::detail;
    if (!environment_allows_shared_memory() || !shm::is_built) return false;
    const auto is_here = [&](const NetworkInterface& own) { return is_on_one_host(own.address, address); };
    return std::ranges::any_of(network_interfaces(), is_here);
}

const char* why_no_device_serves(const Address& address) {
    return detail::verbs::why_not_listen_on(address);
}

} // namespace tool
