// What the two sides of a move to an adapter read from each other. The list of addresses is most of it.

#include "fuzz/fuzz.hpp"
#include "session/adapter_move/invitation.hpp"

#include <uvrdma/error.hpp>

using namespace uvrdma::detail;

namespace {

/// Random bytes seldom spell an address, so some stand for whole ones.
std::string spell_addresses(Bytes input) {
    constexpr std::array words{"10.0.0.1 ", "fd00::2 ", "::ffff:", "127.0.0.1 ", "fe80::1", "%lo", "224.0.0.1 ", ":: "};
    std::string text;
    for (const char letter : as_string(input)) {
        const auto code = static_cast<unsigned char>(letter);
        text += code < 0x80 ? std::string(1, letter) : words.at(code % words.size());
    }
    return text;
}

} // namespace

void test::fuzz(Bytes input) try {
    const unsigned kind = take_byte(input) % 3;
    if (kind == 0) {
        expect(AdapterRequest::decode(as_string(input)).encode() == as_string(input), "a request reads back");
        return;
    }
    constexpr std::size_t fixed_size = 50;
    const std::string body = kind == 1 ? as_string(input) : std::string(fixed_size, 'x') + spell_addresses(input);
    const AdapterInvitation invitation = AdapterInvitation::decode(body);
    expect(!invitation.hosts.empty() && invitation.hosts.size() <= max_invited_addresses, "the list has its limit");
    for (const Address& host : invitation.hosts) {
        expect(!host.is_any() && !host.is_loopback() && !host.is_multicast(), "no address leads back or to many");
    }
    expect(AdapterInvitation::decode(invitation.encode()).encode() == invitation.encode(), "an invitation reads back");
} catch (const uvrdma::Error& error) {
    expect(error == std::errc::protocol_error, "a malformed message is a protocol error");
}
