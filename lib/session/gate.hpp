#pragma once

#include "loop/loop.hpp"
#include "protocol/hello.hpp"
#include "session/secret.hpp"
#include "transport/fabric.hpp"

#include <list>

namespace uvrdma::detail {

/// A listener's side of proving a secret. It sees each request first, and makes no link for any.
class Gate {
public:
    /// `secret` is null if the session has none. A client has `timeout` to follow its challenge up.
    Gate(Loop& loop, std::shared_ptr<const Secret> secret, std::chrono::milliseconds timeout)
        : loop_(loop), secret_(std::move(secret)), timeout_(timeout) {}

    /// Returns whether the client goes on, and then `client` has the user's data in its hello. Otherwise the request
    /// was a challenge, and has been answered. Throws an Error, `permission_denied` for a client without the secret.
    bool admit(std::unique_ptr<Incoming>& client);

private:
    /// A challenge that has been answered, and whose client has yet to come back.
    struct Answered {
        protocol::Challenge challenge;
        protocol::Nonce own_nonce;
        std::chrono::milliseconds time;
    };

    void answer(Incoming& client, protocol::Challenge challenge);
    std::string take_user_data(std::string_view proof);
    void forget_old_challenges();

    Loop& loop_;
    std::shared_ptr<const Secret> secret_;
    std::chrono::milliseconds timeout_;
    std::list<Answered> answered_; ///< Oldest first.
    std::map<protocol::Nonce, std::list<Answered>::iterator> by_own_nonce_;
};

} // namespace uvrdma::detail
