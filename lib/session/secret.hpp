#pragma once

#include "net/address.hpp"
#include "protocol/proof.hpp"

#include <uvrdma/options.hpp>

#include <map>

namespace uvrdma::detail {

/// A session's secret, and the challenges that the session has sent with it.
class Secret {
public:
    /// Throws an Error if it is too short or too long, or if this build cannot check one.
    explicit Secret(std::string bytes);

    /// Never changes, so other threads may read it.
    Bytes bytes() const { return as_bytes(bytes_); }

    /// Throws an Error unless a connection with `options` can prove the secret.
    static void check(const Options& options);
    /// Throws an Error.
    static protocol::Nonce make_nonce();

    /// `source` is the address that the challenge goes out from, and must last until `forget_challenge`.
    void note_challenge(const protocol::Nonce& nonce, const Address& source) { own_challenges_[nonce] = &source; }
    void forget_challenge(const protocol::Nonce& nonce) { own_challenges_.erase(nonce); }
    /// Whether `sender` has brought back a challenge of this session's own, to have it answered.
    bool is_reflected(const protocol::Nonce& nonce, const Address& sender) const;

private:
    std::string bytes_;
    std::map<protocol::Nonce, const Address*> own_challenges_;
};

} // namespace uvrdma::detail
