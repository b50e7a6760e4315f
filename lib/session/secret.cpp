#include "session/secret.hpp"

#include "base/errors.hpp"
#include "base/hmac.hpp"
#include "loop/random_bytes.hpp"

namespace uvrdma::detail {
namespace {

constexpr std::size_t min_secret_size = 16;
constexpr std::size_t max_secret_size = 4096;

} // namespace

Secret::Secret(std::string bytes) : bytes_(std::move(bytes)) {
    require_argument(bytes_.size() >= min_secret_size && bytes_.size() <= max_secret_size,
                     "a secret must have from " + std::to_string(min_secret_size) + " to " +
                         std::to_string(max_secret_size) + " bytes, and this one has " + std::to_string(bytes_.size()));
    prepare_hmac();
}

void Secret::check(const Options& options) {
    require_argument(options.protocol == Protocol::framed,
                     "a session with a secret cannot use the plain protocol, whose peers cannot prove it");
}

protocol::Nonce Secret::make_nonce() {
    protocol::Nonce nonce;
    fill_with_random(std::as_writable_bytes(std::span(nonce)));
    return nonce;
}

bool Secret::is_reflected(const protocol::Nonce& nonce, const Address& sender) const {
    const auto found = own_challenges_.find(nonce);
    if (found == own_challenges_.end()) return false;
    const Address& source = *found->second;
    return source.host_without_scope() != sender.host_without_scope() || source.port() != sender.port();
}

} // namespace uvrdma::detail
