#include "base/hmac.hpp"

#include <uvrdma/error.hpp>

#include <windows.h>

#include <bcrypt.h>

#include <memory>

namespace uvrdma::detail {
namespace {

void check(NTSTATUS status) {
    if (status < 0) throw Error(std::errc::io_error, "BCrypt, which a secret needs, failed to compute an HMAC");
}

UCHAR* characters_of(Bytes bytes) {
    return reinterpret_cast<UCHAR*>(const_cast<std::byte*>(bytes.data()));
}

BCRYPT_ALG_HANDLE open_algorithm() {
    BCRYPT_ALG_HANDLE opened = nullptr;
    check(BCryptOpenAlgorithmProvider(&opened, BCRYPT_SHA256_ALGORITHM, nullptr, BCRYPT_ALG_HANDLE_HMAC_FLAG));
    return opened;
}

/// Opening it is slow, so it stays open.
BCRYPT_ALG_HANDLE algorithm() {
    static const BCRYPT_ALG_HANDLE kept = open_algorithm();
    return kept;
}

} // namespace

void prepare_hmac() {
    algorithm();
}

Digest hmac_sha256(Bytes key, Bytes message) {
    BCRYPT_HASH_HANDLE hash = nullptr;
    check(BCryptCreateHash(algorithm(), &hash, nullptr, 0, characters_of(key), static_cast<ULONG>(key.size()), 0));
    const std::unique_ptr<void, decltype(&BCryptDestroyHash)> owner(hash, BCryptDestroyHash);
    Digest digest{};
    check(BCryptHashData(hash, characters_of(message), static_cast<ULONG>(message.size()), 0));
    check(BCryptFinishHash(hash, characters_of(digest), static_cast<ULONG>(digest.size()), 0));
    return digest;
}

} // namespace uvrdma::detail
