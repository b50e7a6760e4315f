#include "session/adapter_move/invitation.hpp"

#include "base/errors.hpp"
#include "loop/random_bytes.hpp"
#include "protocol/proof.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

using protocol::mark_size;

constexpr std::size_t clients_port_offset = 3 * mark_size;
constexpr std::size_t hosts_offset = clients_port_offset + sizeof(std::uint16_t);

template <class Number> std::string encode_number(Number number) {
    std::array<std::byte, sizeof number> bytes{};
    store<Number>(bytes.data(), number);
    return as_string(bytes);
}

std::string make_random_mark() {
    return as_string(random_number<std::array<std::byte, mark_size>>());
}

Address decode_host(std::string_view text) {
    const bool has_scope = text.find('%') != std::string_view::npos;
    const std::optional<Address> given = has_scope ? std::nullopt : Address::numeric(std::string(text), 0);
    if (!given) throw protocol_error("named an adapter by something that is no IP address");
    const Address host = given->unmapped();
    if (host.is_any() || host.is_loopback() || host.is_multicast()) {
        throw protocol_error("named an address that no adapter can have");
    }
    return host;
}

std::string tie_to_ends(const std::string& token, const Tls* tls, const std::string& ends) {
    return tls ? tls->derive("m" + token + ends, mark_size) : token;
}

} // namespace

std::string AdapterRequest::encode() const {
    return encode_number(static_cast<std::uint32_t>(std::clamp<std::int64_t>(patience.count(), 0, UINT32_MAX))) + ends;
}

AdapterRequest AdapterRequest::decode(std::string_view body) {
    if (body.size() < sizeof(std::uint32_t)) throw protocol_error("sent a malformed request for an adapter");
    const std::chrono::milliseconds patience(load<std::uint32_t>(as_bytes(body).data()));
    return {patience, std::string(body.substr(sizeof(std::uint32_t)))};
}

AdapterInvitation AdapterInvitation::make(std::uint16_t clients_port, std::vector<Address> hosts) {
    hosts.resize(std::min(hosts.size(), max_invited_addresses));
    return {make_random_mark(), make_random_mark(), make_random_mark(), clients_port, std::move(hosts)};
}

std::string AdapterInvitation::encode() const {
    std::string body = id + clients_token + servers_token + encode_number(clients_port);
    for (const Address& host : hosts) body += host.host_without_scope() + " ";
    return body;
}

AdapterInvitation AdapterInvitation::decode(std::string_view body) {
    if (body.size() <= hosts_offset || !body.ends_with(' ')) throw protocol_error("sent a malformed invitation");
    const auto mark_at = [body](std::size_t index) { return std::string(body.substr(index * mark_size, mark_size)); };
    const auto port = load<std::uint16_t>(as_bytes(body).data() + clients_port_offset);
    AdapterInvitation invitation{mark_at(0), mark_at(1), mark_at(2), port, {}};
    for (std::string_view rest = body.substr(hosts_offset); !rest.empty();) {
        if (invitation.hosts.size() == max_invited_addresses) {
            throw protocol_error("named more than " + std::to_string(max_invited_addresses) + " addresses of adapters");
        }
        const std::size_t end = rest.find(' ');
        invitation.hosts.push_back(decode_host(rest.substr(0, end)));
        rest.remove_prefix(end + 1);
    }
    return invitation;
}

std::string AdapterInvitation::clients_data(const Tls* tls, const std::string& ends) const {
    return id + tie_to_ends(clients_token, tls, ends);
}

std::string AdapterInvitation::servers_data(const Tls* tls, const std::string& ends) const {
    return tie_to_ends(servers_token, tls, ends);
}

std::optional<std::string> invitation_id_in(Bytes private_data) {
    const std::optional<protocol::Hello> hello = protocol::decode_hello(private_data);
    if (!hello || !hello->is_invited) return std::nullopt;
    return std::string(protocol::mark_of(*hello));
}

} // namespace uvrdma::detail
