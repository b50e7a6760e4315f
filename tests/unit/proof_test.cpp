// The bytes of a secret's handshake and of a call, which later releases must keep. doc/protocol.md shows the same.

#include "layers/calls/trailer.hpp"
#include "protocol/proof.hpp"
#include "support/secret_rig.hpp"

using namespace test;
using namespace uvrdma::detail;
using namespace uvrdma::detail::protocol;

namespace {

Nonce nonce_from(const std::string& hex) {
    Nonce nonce;
    copy_bytes(nonce.data(), as_bytes(from_hex(hex)));
    return nonce;
}

} // namespace

// The digests were computed with Python's hmac module.
TEST_CASE("a challenge and its two proofs have the bytes that the manual gives") {
    const std::string clients_nonce = "000102030405060708090a0b0c0d0e0f";
    const std::string servers_nonce = "f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff";
    const Challenge challenge{nonce_from(clients_nonce), "red"};
    const Bytes secret = as_bytes(the_secret);
    const std::string request = "uvs" + from_hex("03 8bf2f2d1" + clients_nonce) + "red";
    CHECK(encode(challenge, secret) == request);
    CHECK(make_proof(secret, Role::server, challenge, nonce_from(servers_nonce)) ==
          from_hex(servers_nonce + "c80787240f68ae22aba5733391a8b1d8"));
    CHECK(make_proof(secret, Role::client, challenge, nonce_from(servers_nonce)) ==
          from_hex(servers_nonce + "15da2f775d5ab6608ebad63c52d43481"));

    const std::string padded = request + std::string(29, '\0');
    CHECK(decode_challenge(as_bytes(padded)).value_or(Challenge()).user_data == "red");
    for (std::size_t size = 0; size < request.size(); ++size)
        CHECK_FALSE(decode_challenge(as_bytes(request).first(size)));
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
