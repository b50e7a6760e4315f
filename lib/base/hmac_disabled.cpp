#include "base/hmac.hpp"

#include <uvrdma/error.hpp>

namespace uvrdma::detail {
namespace {

Error no_hmac() {
    return {std::errc::not_supported,
            "this build of uvrdma cannot check a secret: build it with -Dsecret=enabled, which needs libsodium"};
}

} // namespace

void prepare_hmac() {
    throw no_hmac();
}

Digest hmac_sha256(Bytes /*key*/, Bytes /*message*/) {
    throw no_hmac();
}

} // namespace uvrdma::detail
