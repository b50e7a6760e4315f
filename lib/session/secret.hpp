#pragma once

#include "base/tls.hpp"
#include "net/address.hpp"

#include <uvrdma/error.hpp>
#include <uvrdma/options.hpp>

#include <map>

namespace uvrdma::detail {

/// A session's secret, and the first requests that the session is making with it.
class Secret {
public:
    /// Throws an Error if it is too short or too long, or if this build cannot use one.
    explicit Secret(std::string_view bytes);

    // These never change, so other threads may use them.
    const TlsKey& key() const { return key_; }
    bool is_same_as(const Secret& other) const { return fingerprint_ == other.fingerprint_; }

    /// Throws an Error unless a connection with `options` can prove the secret.
    static void check(const Options& options);

    void note_request(const std::string& nonce, const Address& source) { own_requests_[nonce] = source; }
    void forget_request(const std::string& nonce) { own_requests_.erase(nonce); }
    /// Whether `sender` has brought back a request of this session's own, to have it answered.
    bool is_reflected(std::string_view nonce, const Address& sender) const;

private:
    TlsKey key_;
    std::string fingerprint_;
    std::map<std::string, Address, std::less<>> own_requests_;
};

/// Whether a side with a secret must refuse a peer, because its user has asked for the transport that encrypts.
bool lacks_promised_encryption(const Options& options, bool peer_has_device);
/// `peer` is what to call that peer.
Error unencrypted_peer_error(std::string_view peer);

} // namespace uvrdma::detail
