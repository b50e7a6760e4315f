#pragma once

// How two sides show each other that they have the same secret. doc/protocol.md has the formats.

#include "base/tls.hpp"
#include "protocol/hello.hpp"

namespace uvrdma::detail::protocol {

/// The size of a nonce, a check, an id and a token.
constexpr std::size_t mark_size = 16;
/// No message of a proof is longer.
constexpr std::size_t max_proof_message = 4 * kibibyte;

/// The hellos of the first link, which carries only the proof.
std::string make_first_request(const TlsKey& key, std::string_view nonce, bool has_device);
std::string make_first_acceptance(bool has_device);
/// Whether a first request was made with the secret. A replay passes too.
bool has_right_check(const TlsKey& key, const Hello& first_request);
/// The nonce of a first request, or the id in a second.
inline std::string_view mark_of(const Hello& request) {
    return std::string_view(request.data).substr(0, mark_size);
}

/// Whether private data is an answer that `Proof::open_answer` takes, and not a hello in the clear.
bool is_sealed(Bytes private_data);

/// One side's proof: TLS in the messages of the first link, and then the private data of the second. An `ends` is the
/// text of a link's two addresses, as this side sees them. Calls throw an Error if the peer fails to prove anything.
class Proof {
public:
    /// `request` and `acceptance` are the private data of the first link, and must be hellos.
    Proof(const TlsKey& key, Role role, Bytes request, Bytes acceptance, std::string ends);

    /// Gives a client's first message. `hello` goes out only once the server has proven the secret.
    std::string start(std::string hello);
    /// Takes the peer's next message, and gives this side's, which may be none.
    std::string answer(Bytes message);
    bool is_done() const { return step_ == Step::done; }

    /// If so, the second link goes on in the socket of the first, inside TLS. Otherwise it is a new one.
    bool encrypts() const { return encrypts_; }
    /// Without that, a new link could lead to a relay.
    bool sees_same_ends() const { return ends_ == peers_ends_; }
    const std::string& clients_hello() const { return clients_hello_; }
    const std::shared_ptr<Tls>& tls() const { return tls_; }

    /// What a server finds the proof by, when the request for a new link comes.
    std::string id() const;
    std::string make_second_request(std::string_view ends) const;
    bool has_right_token(const Hello& second_request, std::string_view ends) const;
    /// For the hello in which the server's application accepts or rejects the client.
    std::string seal_answer(Bytes hello, std::string_view ends);
    std::string open_answer(Bytes private_data, std::string_view ends);

private:
    enum class Step : std::uint8_t { shaking_hands, awaiting_servers_ends, done };

    std::string make_token(Role role, std::string_view ends) const;
    void take_introduction(Bytes record);
    std::string open_record(Bytes bytes);

    std::shared_ptr<Tls> tls_;
    Role role_;
    bool encrypts_;
    Step step_ = Step::shaking_hands;
    bool has_had_message_ = false;
    std::string ends_;
    std::string peers_ends_;
    std::string clients_hello_;
};

} // namespace uvrdma::detail::protocol
