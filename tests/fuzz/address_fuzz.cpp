#include "fuzz/fuzz.hpp"
#include "net/address.hpp"

#include <uvrdma/error.hpp>

using namespace uvrdma::detail;

void test::fuzz(Bytes input) try {
    const bool is_source = take_byte(input) % 2 != 0;
    const std::string text = as_string(input);
    std::optional<Address> address;
    if (is_source) {
        address = Address::parse_source(text);
    } else {
        const HostAndPort parts = parse_address(text);
        address = Address::numeric(parts.host, parts.port);
    }
    if (!address) return;
    const HostAndPort again = parse_address(address->to_string());
    expect(again.host == address->host() && again.port == address->port(), "an address reads back as it prints");
} catch (const uvrdma::Error& error) {
    expect(error == std::errc::invalid_argument, "a bad address is an invalid argument");
}
