// A build without OpenSSL can make no key, and so never comes to the other calls.

#include "base/tls.hpp"

#include <uvrdma/error.hpp>

namespace uvrdma::detail {
namespace {

Error no_openssl() {
    return {std::errc::not_supported,
            "this build of uvrdma cannot use a secret: build it with -Dsecret=enabled, which needs OpenSSL 3"};
}

} // namespace

struct TlsKey::State {};
struct Tls::State {};

// NOLINTBEGIN(readability-convert-member-functions-to-static): the header is that of both builds
TlsKey::TlsKey(Bytes /*secret*/) {
    throw no_openssl();
}

TlsKey::~TlsKey() = default;

std::string TlsKey::derive(std::string_view /*purpose*/, std::size_t /*size*/) const {
    throw no_openssl();
}

Tls::Tls(const TlsKey& /*key*/, Role /*role*/, std::string_view /*purpose*/) {
    throw no_openssl();
}

Tls::~Tls() = default;

bool Tls::shake_hands(Bytes& /*input*/, std::string& /*output*/) {
    throw no_openssl();
}

void Tls::seal(Bytes /*data*/, std::string& /*output*/) {
    throw no_openssl();
}

std::size_t Tls::open(Bytes& /*input*/, MutableBytes /*room*/) {
    throw no_openssl();
}

std::string Tls::derive(std::string_view /*purpose*/, std::size_t /*size*/) const {
    throw no_openssl();
}
// NOLINTEND(readability-convert-member-functions-to-static)

} // namespace uvrdma::detail
