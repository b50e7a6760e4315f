#include "fuzz/fuzz.hpp"
#include "protocol/hello.hpp"
#include "protocol/proof.hpp"

using namespace uvrdma::detail;
using namespace uvrdma::detail::protocol;

void test::fuzz(Bytes input) {
    const Bytes secret = as_bytes("sixteen bytes...");
    const char* const start = take_byte(input) % 2 == 0 ? "uvs" : "";
    const std::string request = start + as_string(input);
    const std::optional<Challenge> challenge = decode_challenge(as_bytes(request));
    if (!challenge) return;
    expect(challenge->user_data.size() <= max_user_data, "the user's data is within its limit");
    expect(!decode_hello(as_bytes(request)), "a challenge is no hello");

    const std::string genuine = encode(*challenge, secret);
    const bool passes = is_made_with(secret, *challenge, as_bytes(request));
    expect(passes == request.starts_with(genuine), "only a challenge with the right check passes");
    expect(!is_proof(request, secret, Role::client, *challenge), "a challenge is no proof");
}
