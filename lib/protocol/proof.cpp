#include "protocol/proof.hpp"

#include "base/hmac.hpp"
#include "protocol/hello.hpp"

namespace uvrdma::detail::protocol {
namespace {

constexpr std::string_view letters = "uvs";
constexpr std::size_t size_offset = 3;
constexpr std::size_t check_size = 4;
constexpr std::size_t nonce_offset = 8;
constexpr std::size_t data_offset = nonce_offset + sizeof(Nonce);
constexpr std::size_t digest_size = 16;
constexpr char purpose_of_check = 'q';

/// Each purpose gives other digests, so that none can stand in for another.
std::string sign(Bytes secret, char purpose, const Challenge& challenge, const Nonce& servers_nonce, std::size_t size) {
    const std::string message =
        std::string(letters) + purpose + as_string(challenge.nonce) + as_string(servers_nonce) + challenge.user_data;
    const Digest digest = hmac_sha256(secret, as_bytes(message));
    return as_string(Bytes(digest).first(size));
}

/// Its time does not tell where the first difference is.
bool is_same(Bytes one, Bytes other) {
    if (one.size() != other.size()) return false;
    volatile unsigned difference = 0;
    for (std::size_t index = 0; index < one.size(); ++index) {
        difference = difference | std::to_integer<unsigned>(one[index] ^ other[index]);
    }
    return difference == 0;
}

} // namespace

std::string encode(const Challenge& challenge, Bytes secret) {
    const char size = static_cast<char>(challenge.user_data.size());
    const std::string check = sign(secret, purpose_of_check, challenge, {}, check_size);
    return std::string(letters) + size + check + as_string(challenge.nonce) + challenge.user_data;
}

std::optional<Challenge> decode_challenge(Bytes bytes) {
    if (bytes.size() < data_offset || as_string(bytes.first(letters.size())) != letters) return std::nullopt;
    const std::size_t size = load<std::uint8_t>(bytes.data() + size_offset);
    if (size > max_user_data || data_offset + size > bytes.size()) return std::nullopt;
    Challenge challenge{.user_data = as_string(bytes.subspan(data_offset, size))};
    copy_bytes(challenge.nonce.data(), bytes.subspan(nonce_offset, sizeof(Nonce)));
    return challenge;
}

bool is_made_with(Bytes secret, const Challenge& challenge, Bytes bytes) {
    const std::string expected = encode(challenge, secret);
    return is_same(bytes.first(expected.size()), as_bytes(expected));
}

std::string make_proof(Bytes secret, Role role, const Challenge& challenge, const Nonce& servers_nonce) {
    return as_string(servers_nonce) + sign(secret, static_cast<char>(role), challenge, servers_nonce, digest_size);
}

std::optional<Nonce> nonce_in_proof(std::string_view proof) {
    if (proof.size() != sizeof(Nonce) + digest_size) return std::nullopt;
    Nonce nonce;
    copy_bytes(nonce.data(), as_bytes(proof).first(nonce.size()));
    return nonce;
}

bool is_proof(std::string_view proof, Bytes secret, Role role, const Challenge& challenge) {
    const std::optional<Nonce> nonce = nonce_in_proof(proof);
    return nonce && is_same(as_bytes(proof), as_bytes(make_proof(secret, role, challenge, *nonce)));
}

} // namespace uvrdma::detail::protocol
