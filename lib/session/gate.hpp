#pragma once

#include "protocol/proof.hpp"
#include "session/secret.hpp"
#include "transport/fabric.hpp"

namespace uvrdma::detail {

/// Sees each request of a framed listener first, and turns away whoever lacks the secret before any link is made.
class Gate {
public:
    /// `secret` is null if the session has none. `events` hears of proven clients that never come back.
    Gate(Loop& loop, std::shared_ptr<const Secret> secret, const Options& options, PortEvents& events)
        : secret_(std::move(secret)), options_(options), events_(events), room_(loop, options.timeout) {}

    enum class Standing : std::uint8_t {
        needs_no_proof,
        must_prove,
        is_proven, ///< `client` is then as it would have come without a secret.
    };

    /// Throws an Error, `permission_denied` for a client without the secret.
    Standing admit(std::unique_ptr<Incoming>& client);

    /// Keeps `proof` until `client` asks for its second link. Throws an Error if too many are about to.
    void expect(std::shared_ptr<protocol::Proof> proof, const Address& client);

private:
    struct Expected final : WaitingRoom::Guest {
        Expected(Gate& its_gate, std::shared_ptr<protocol::Proof> its_proof, const Address& its_client)
            : gate(its_gate), proof(std::move(its_proof)), client(its_client) {}
        void on_sent_away(WaitingRoom::Cause cause) noexcept override;

        Gate& gate;
        std::shared_ptr<protocol::Proof> proof;
        Address client;
        std::map<std::string, Expected, std::less<>>::iterator place;
    };

    void check_first_request(const Incoming& client, const protocol::Hello& request) const;
    void take_second_request(std::unique_ptr<Incoming>& client, const protocol::Hello& request);

    std::shared_ptr<const Secret> secret_;
    const Options& options_;
    PortEvents& events_;
    WaitingRoom room_;
    std::map<std::string, Expected, std::less<>> expected_; ///< By the id of the proof.
};

/// Makes the second request of a client look like a request without a secret. Takes `client` only if it succeeds.
void wrap_as_proven(std::unique_ptr<Incoming>& client, std::shared_ptr<protocol::Proof> proof);

} // namespace uvrdma::detail
