#pragma once

#include <uv.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace uvrdma::detail {

/// An address as the user wrote it, split but not looked up. An empty host means all interfaces.
struct HostAndPort {
    std::string host;
    std::uint16_t port = 0;
};

/// Returns `text` without the blanks around it.
std::string_view trim(std::string_view text);

/// Splits `host:port`, `[IPv6]:port` or `:port`. Throws an Error that says what is wrong.
HostAndPort parse_address(std::string_view text);

/// An IPv4 or IPv6 socket address.
class Address {
public:
    Address() = default;
    explicit Address(const sockaddr* address);

    /// Returns null unless `host` is a number, and so needs no lookup.
    static std::optional<Address> numeric(const std::string& host, std::uint16_t port);
    /// Parses a numeric address with or without a port. Throws an Error for anything else.
    static Address parse_source(std::string_view text);
    static Address any(int family, std::uint16_t port);

    const sockaddr* get() const { return &storage_.any; }
    /// This one is for C calls that fill the address in, or that lack a const.
    sockaddr* get() { return &storage_.any; }
    socklen_t size() const;
    int family() const { return storage_.any.sa_family; }

    std::uint16_t port() const;
    Address with_port(std::uint16_t port) const;
    bool is_any() const;
    bool is_loopback() const;
    bool is_multicast() const;
    /// Whether it is an IPv6 address that holds only on one link.
    bool is_link_local() const;
    /// Whether it is a link-local IPv6 address that does not say on which interface.
    bool lacks_scope() const;
    /// Returns this address, with the interface of `other` if it lacks a scope.
    Address scoped_like(const Address& other) const;
    /// Throws an Error if it lacks a scope.
    void check_scope() const;
    /// Returns the IPv4 address that ::ffff:a.b.c.d stands for, and any other address as it is.
    Address unmapped() const;

    std::string host() const;
    std::string host_without_scope() const;
    std::string to_string() const;

private:
    union Storage {
        sockaddr_in6 v6;
        sockaddr_in v4;
        sockaddr any;
    };
    Storage storage_{};
};

/// Whether the two ends of a connection are on one host, as far as their addresses show.
bool is_on_one_host(const Address& local, const Address& peer);
/// Whether a connection from `local` to `peer` would end where it begins.
bool calls_itself(const Address& local, const Address& peer);
/// The two ends as text, which is the same on both sides unless something between them changes addresses.
std::string describe_ends(const Address& client, const Address& server);

} // namespace uvrdma::detail
