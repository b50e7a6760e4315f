#include "session/secret.hpp"

#include "base/errors.hpp"
#include "transport/choice.hpp"

namespace uvrdma::detail {
namespace {

constexpr std::size_t min_secret_size = 16;
constexpr std::size_t max_secret_size = 4096;
constexpr std::size_t fingerprint_size = 16;

Bytes checked_secret(std::string_view bytes) {
    require_argument(bytes.size() >= min_secret_size && bytes.size() <= max_secret_size,
                     "a secret must have from " + std::to_string(min_secret_size) + " to " +
                         std::to_string(max_secret_size) + " bytes, and this one has " + std::to_string(bytes.size()));
    return as_bytes(bytes);
}

} // namespace

Secret::Secret(std::string_view bytes)
    : key_(checked_secret(bytes)), fingerprint_(key_.derive("fingerprint", fingerprint_size)) {}

void Secret::check(const Options& options) {
    require_argument(options.protocol == Protocol::framed,
                     "a session with a secret cannot use the plain protocol, whose peers cannot prove it");
}

bool Secret::is_reflected(std::string_view nonce, const Address& sender) const {
    const auto found = own_requests_.find(nonce);
    if (found == own_requests_.end()) return false;
    const Address& source = found->second;
    return source.host_without_scope() != sender.host_without_scope() || source.port() != sender.port();
}

bool lacks_promised_encryption(const Options& options, bool peer_has_device) {
    return peer_has_device && options.transport == fallback_transport();
}

Error unencrypted_peer_error(std::string_view peer) {
    return {std::errc::protocol_not_supported,
            std::string(peer) + " is on an RDMA adapter, whose traffic cannot be encrypted: use the " +
                to_string(fallback_transport()) + " transport on both sides"};
}

} // namespace uvrdma::detail
