#include "base/hmac.hpp"

#include <uvrdma/error.hpp>

#include <sodium.h>

namespace uvrdma::detail {
namespace {

const unsigned char* characters_of(Bytes bytes) {
    return reinterpret_cast<const unsigned char*>(bytes.data());
}

} // namespace

void prepare_hmac() {
    if (sodium_init() < 0) throw Error(std::errc::io_error, "libsodium, which a secret needs, failed to start");
}

Digest hmac_sha256(Bytes key, Bytes message) {
    crypto_auth_hmacsha256_state state;
    Digest digest;
    crypto_auth_hmacsha256_init(&state, characters_of(key), key.size());
    crypto_auth_hmacsha256_update(&state, characters_of(message), message.size());
    crypto_auth_hmacsha256_final(&state, reinterpret_cast<unsigned char*>(digest.data()));
    return digest;
}

} // namespace uvrdma::detail
