#include "net/address.hpp"

#include "base/errors.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

namespace uvrdma::detail {
namespace {

constexpr std::size_t longest_host = 253;
constexpr std::uint32_t ipv4_loopback_network = 127; // 127.0.0.0/8
constexpr std::uint32_t ipv4_multicast_prefix = 0xe; // 224.0.0.0/4
constexpr std::size_t mapped_ipv4_offset = 12;       // in ::ffff:a.b.c.d

[[noreturn]] void refuse(const std::string& why) {
    throw Error(std::errc::invalid_argument, "bad address: " + why);
}

std::uint16_t parse_port(std::string_view text) {
    if (text.empty()) refuse("the port is missing; write host:port");
    std::uint16_t port = 0;
    const auto [stop, failure] = std::from_chars(text.data(), text.data() + text.size(), port);
    if (failure != std::errc() || stop != text.data() + text.size()) {
        refuse("the port \"" + printable(text) + "\" is not a number from 0 to 65535");
    }
    return port;
}

void check_host_name(const std::string& host) {
    if (host.size() > longest_host) refuse("the host name is too long");
    if (host.find_first_not_of("0123456789.") == std::string::npos) {
        // The resolver would take "10.1" or "010.0.0.1" for some other address.
        if (!host.empty() && !Address::numeric(host, 0)) refuse("\"" + host + "\" is not an IPv4 address");
        return;
    }
    const auto is_forbidden = [](unsigned char character) {
        const bool is_ascii = character < 0x80;
        const bool is_separator = character == '.' || character == '-' || character == '_';
        return is_ascii && !is_separator && std::isalnum(character) == 0;
    };
    if (std::any_of(host.begin(), host.end(), is_forbidden)) refuse("\"" + printable(host) + "\" is not a host name");
}

HostAndPort parse_bracketed(std::string_view text) {
    const std::size_t bracket = text.find(']');
    if (bracket == std::string_view::npos) refuse("the closing bracket is missing");
    std::string host(trim(text.substr(1, bracket - 1)));
    const auto address = Address::numeric(host, 0);
    if (!address || address->family() != AF_INET6) {
        const bool has_scope = host.find('%') != std::string::npos;
        refuse("\"" + printable(host) + "\" is not an IPv6 address" +
               (has_scope ? " with an interface of this machine" : ""));
    }
    const std::string_view rest = trim(text.substr(bracket + 1));
    if (!rest.starts_with(':')) refuse("the port is missing; write [address]:port");
    return {std::move(host), parse_port(trim(rest.substr(1)))};
}

std::optional<std::uint32_t> parse_scope(const std::string& scope) {
    std::uint32_t index = 0;
    const char* end = scope.data() + scope.size();
    const bool is_number = std::from_chars(scope.data(), end, index).ptr == end;
    if (!is_number) {
        // libuv looks up the name of an interface while it parses an address.
        sockaddr_in6 scoped{};
        uv_ip6_addr(("::%" + scope).c_str(), 0, &scoped);
        index = scoped.sin6_scope_id;
    }
    if (index == 0) return std::nullopt;
    return index;
}

} // namespace

std::string_view trim(std::string_view text) {
    constexpr std::string_view blanks = " \t\r\n";
    text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
    return text.substr(0, text.find_last_not_of(blanks) + 1);
}

HostAndPort parse_address(std::string_view text) {
    text = trim(text);
    if (text.empty()) refuse("it is empty; write host:port");
    if (text.find("://") != std::string_view::npos) refuse("write host:port, not a URL");
    if (text.starts_with('[')) return parse_bracketed(text);
    const std::size_t colon = text.find(':');
    if (colon == std::string_view::npos) refuse("the port is missing; write host:port or :port");
    if (colon != text.rfind(':')) refuse("an IPv6 address goes in brackets, as in [::1]:7471");
    std::string host(trim(text.substr(0, colon)));
    if (host == "*") host.clear();
    check_host_name(host);
    return {std::move(host), parse_port(trim(text.substr(colon + 1)))};
}

Address::Address(const sockaddr* address) {
    if (address->sa_family == AF_INET) std::memcpy(&storage_.v4, address, sizeof storage_.v4);
    if (address->sa_family == AF_INET6) std::memcpy(&storage_.v6, address, sizeof storage_.v6);
}

std::optional<Address> Address::numeric(const std::string& host, std::uint16_t port) {
    if (host.find('\0') != std::string::npos) return std::nullopt;
    Address address;
    if (uv_ip4_addr(host.c_str(), port, &address.storage_.v4) == 0) return address;
    const std::size_t percent = host.find('%');
    if (uv_ip6_addr(host.substr(0, percent).c_str(), port, &address.storage_.v6) != 0) return std::nullopt;
    if (percent != std::string::npos) {
        const auto scope = parse_scope(host.substr(percent + 1));
        if (!scope) return std::nullopt;
        address.storage_.v6.sin6_scope_id = *scope;
    }
    return address;
}

Address Address::parse_source(std::string_view text) {
    text = trim(text);
    const bool bracketed = text.starts_with('[') && text.ends_with(']');
    const std::string_view host = bracketed ? text.substr(1, text.size() - 2) : text;
    if (auto without_port = numeric(std::string(host), 0)) return *without_port;
    if (text.find(':') != std::string_view::npos) {
        const HostAndPort parts = parse_address(text);
        if (auto with_port = numeric(parts.host, parts.port)) return *with_port;
    }
    refuse("source_address \"" + printable(text) + "\" is not an IP address");
}

Address Address::any(int family, std::uint16_t port) {
    return *numeric(family == AF_INET ? "0.0.0.0" : "::", port);
}

socklen_t Address::size() const {
    return family() == AF_INET ? sizeof storage_.v4 : sizeof storage_.v6;
}

std::uint16_t Address::port() const {
    return ntohs(family() == AF_INET ? storage_.v4.sin_port : storage_.v6.sin6_port);
}

Address Address::with_port(std::uint16_t port) const {
    Address changed = *this;
    if (family() == AF_INET) {
        changed.storage_.v4.sin_port = htons(port);
    } else {
        changed.storage_.v6.sin6_port = htons(port);
    }
    return changed;
}

bool Address::is_any() const {
    if (family() == AF_INET) return storage_.v4.sin_addr.s_addr == 0;
    return IN6_IS_ADDR_UNSPECIFIED(&storage_.v6.sin6_addr);
}

bool Address::is_loopback() const {
    if (family() == AF_INET) return (ntohl(storage_.v4.sin_addr.s_addr) >> 24) == ipv4_loopback_network;
    return IN6_IS_ADDR_LOOPBACK(&storage_.v6.sin6_addr);
}

bool Address::is_multicast() const {
    if (family() == AF_INET) return (ntohl(storage_.v4.sin_addr.s_addr) >> 28) == ipv4_multicast_prefix;
    return IN6_IS_ADDR_MULTICAST(&storage_.v6.sin6_addr);
}

bool Address::is_link_local() const {
    return family() == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&storage_.v6.sin6_addr);
}

bool Address::lacks_scope() const {
    return is_link_local() && storage_.v6.sin6_scope_id == 0;
}

Address Address::scoped_like(const Address& other) const {
    Address scoped = *this;
    if (lacks_scope() && other.family() == AF_INET6) scoped.storage_.v6.sin6_scope_id = other.storage_.v6.sin6_scope_id;
    return scoped;
}

void Address::check_scope() const {
    if (!lacks_scope()) return;
    refuse("a link-local address needs its interface, as in [" + host() + "%eth0]:" + std::to_string(port()));
}

Address Address::unmapped() const {
    if (family() != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&storage_.v6.sin6_addr)) return *this;
    Address plain = any(AF_INET, port());
    std::memcpy(&plain.storage_.v4.sin_addr, &storage_.v6.sin6_addr.s6_addr[mapped_ipv4_offset], sizeof(in_addr));
    return plain;
}

std::string Address::host_without_scope() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (family() == AF_INET) uv_ip4_name(&storage_.v4, text.data(), text.size());
    if (family() == AF_INET6) uv_ip6_name(&storage_.v6, text.data(), text.size());
    return text.data();
}

std::string Address::host() const {
    const std::uint32_t scope = family() == AF_INET6 ? storage_.v6.sin6_scope_id : 0;
    if (scope == 0) return host_without_scope();
    return host_without_scope() + "%" + std::to_string(scope);
}

std::string Address::to_string() const {
    if (family() == AF_UNSPEC) return "";
    if (family() == AF_INET6) return "[" + host() + "]:" + std::to_string(port());
    return host() + ":" + std::to_string(port());
}

std::string describe_ends(const Address& client, const Address& server) {
    const Address& servers_host = server.is_any() ? client : server; // Linux takes the wildcard for the caller's own
    return client.host_without_scope() + " " + std::to_string(client.port()) + " " + servers_host.host_without_scope() +
           " " + std::to_string(server.port());
}

bool calls_itself(const Address& local, const Address& peer) {
    const bool is_own_address = peer.is_any() || local.host_without_scope() == peer.host_without_scope();
    return is_own_address && local.port() == peer.port();
}

bool is_on_one_host(const Address& local, const Address& peer) {
    return peer.is_loopback() || peer.is_any() || local.host_without_scope() == peer.host_without_scope();
}

} // namespace uvrdma::detail
