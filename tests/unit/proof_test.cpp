// The bytes of a secret's handshake and of a call, which later releases must keep. doc/protocol.md shows the same.

#include "layers/calls/trailer.hpp"
#include "protocol/proof.hpp"
#include "support/secret_rig.hpp"

using namespace test;
using namespace uvrdma::detail;
using namespace uvrdma::detail::protocol;

// The check and the key were computed with Python's hmac module.
TEST_CASE("the hellos of a first link and its key have the bytes that the manual gives") {
    const TlsKey key(as_bytes(the_secret));
    const std::string nonce = from_hex("000102030405060708090a0b0c0d0e0f");
    const std::string request = make_first_request(key, nonce, false);
    const std::string acceptance = make_first_acceptance(false);
    CHECK(request == from_hex("75767264 01 18 20 00 0121 0002 1000 0020 0000000000000000") + nonce +
                         from_hex("fcb302d6282136ff5cb425ca78166515"));
    CHECK(acceptance == from_hex("75767264 01 18 00 00 0121 0002 1000 0020 0000000000000000"));
    CHECK(key.derive("key" + request + acceptance, 32) ==
          from_hex("d8d2acd0ce3b362c9880eb6c1f428f04ff2111b9088986f2c53bcd53ba85f4f6"));
}

TEST_CASE("a proof holds with padding behind the hellos, and fails if either hello was changed") {
    const TlsKey key(as_bytes(the_secret));
    const std::string request = make_first_request(key, pattern(16), true);
    const std::string acceptance = make_first_acceptance(true);
    std::string servers_request = request + std::string(9, '\0');
    std::string servers_acceptance = acceptance;
    bool is_changed = true;
    SUBCASE("padding") {
        is_changed = false;
    }
    SUBCASE("the request") {
        servers_request = make_first_request(key, pattern(16), false);
    }
    SUBCASE("the acceptance") {
        servers_acceptance = make_first_acceptance(false);
    }
    Proof client(key, Role::client, as_bytes(request), as_bytes(acceptance), "ends");
    Proof server(key, Role::server, as_bytes(servers_request), as_bytes(servers_acceptance), "ends");
    const Error error = thrown_by([&] {
        std::string message = client.start(acceptance);
        while (!client.is_done()) message = client.answer(as_bytes(server.answer(as_bytes(message))));
    });
    CHECK_MESSAGE((error == std::errc::permission_denied) == is_changed, error);
    CHECK(server.is_done() != is_changed);
}

TEST_CASE("a call's trailer has the bytes that the manual gives") {
    const Trailer request{.kind = Trailer::Kind::request, .id = 2, .number = 7, .time_ms = 50};
    CHECK(as_string(request.encode()) == from_hex("00000007 00000032 0002 01 c1"));
    CHECK(cause_to_wire(std::errc::timed_out) == 110);
    CHECK(cause_from_wire(125) == std::errc::operation_canceled);
    CHECK(cause_from_wire(0) == std::errc::io_error);
    for (const char* bad : {"00000007 00000032 1000 01 c1", "00000007 00000032 0002 05 c1",
                            "00000007 00000032 0002 00 c1", "00000007 00000032 0002 01 c2", "0002 01 c1"}) {
        CHECK_FALSE(Trailer::decode(as_bytes(from_hex(bad))));
    }
}
