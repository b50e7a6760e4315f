#include "session/gate.hpp"

#include "base/errors.hpp"

namespace uvrdma::detail {
namespace {

using namespace protocol;

// Only a holder of the secret, or someone who replays its challenge, can add one. Each takes about 200 bytes.
constexpr std::size_t max_answered_challenges = 65'536;

/// Both sides read `cause`, so it names them as the client and the listener.
void require(bool holds, const char* cause) {
    if (!holds) throw Error(std::errc::permission_denied, cause);
}

/// A client that has proven the secret, as it would have come without one.
class ProvenClient final : public Incoming {
public:
    /// Takes `client` only if it succeeds.
    ProvenClient(std::unique_ptr<Incoming>& client, const Hello& hello)
        : private_data_(encode(hello)), client_(std::move(client)) {}

    Transport transport() const override { return client_->transport(); }
    Bytes private_data() const override { return as_bytes(private_data_); }
    Address peer() const override { return client_->peer(); }
    Error obstacle() const override { return client_->obstacle(); }
    void detach() override { client_->detach(); }
    KeyHolder key_holder(Fabric& fabric) override { return client_->key_holder(fabric); }
    LinkPtr accept(Fabric& fabric, const LinkSettings& settings, LinkEvents& events) override {
        return client_->accept(fabric, settings, events);
    }
    void reject(Bytes private_data) override { client_->reject(private_data); }

private:
    std::string private_data_;
    std::unique_ptr<Incoming> client_;
};

} // namespace

bool Gate::admit(std::unique_ptr<Incoming>& client) {
    std::optional<Challenge> challenge = decode_challenge(client->private_data());
    std::optional<Hello> hello = decode_hello(client->private_data());
    const bool uses_secret = challenge || (hello && hello->has_proof);
    if (!secret_) {
        require(!uses_secret, "the client has a secret, and the listener has none");
        return true;
    }
    require(uses_secret, "the listener needs a secret, and the client has none");
    forget_old_challenges();
    if (challenge) {
        answer(*client, std::move(*challenge));
        return false;
    }
    hello->data = take_user_data(hello->data);
    hello->has_proof = false;
    client = std::make_unique<ProvenClient>(client, *hello);
    return true;
}

void Gate::answer(Incoming& client, Challenge challenge) {
    require(is_made_with(secret_->bytes(), challenge, client.private_data()),
            "the client's secret is not the listener's");
    require(!secret_->is_reflected(challenge.nonce, client.peer()),
            "the listener's own session sent this request, which came back through another address");
    const Nonce own_nonce = Secret::make_nonce();
    const std::string proof = make_proof(secret_->bytes(), Role::server, challenge, own_nonce);

    // The entry joins the others last, so that a lack of memory leaves nothing behind.
    std::list<Answered> entry{{std::move(challenge), own_nonce, loop_.now()}};
    by_own_nonce_.emplace(own_nonce, entry.begin());
    answered_.splice(answered_.end(), entry);
    client.reject(as_bytes(encode({.verdict = Verdict::proven, .data = proof})));
}

/// A wrong proof does not use the nonce up, or anyone who has seen it could keep its client out.
std::string Gate::take_user_data(std::string_view proof) {
    const std::optional<Nonce> nonce = nonce_in_proof(proof);
    const auto found = nonce ? by_own_nonce_.find(*nonce) : by_own_nonce_.end();
    require(found != by_own_nonce_.end(),
            "the client's proof of the secret was used before, is too old, or is meant for another listener");
    Challenge& challenge = found->second->challenge;
    require(is_proof(proof, secret_->bytes(), Role::client, challenge), "the client's proof of the secret is wrong");
    std::string user_data = std::move(challenge.user_data);
    answered_.erase(found->second);
    by_own_nonce_.erase(found);
    return user_data;
}

void Gate::forget_old_challenges() {
    const auto now = loop_.now();
    while (!answered_.empty()) {
        const Answered& oldest = answered_.front();
        if (answered_.size() < max_answered_challenges && now - oldest.time <= timeout_) return;
        by_own_nonce_.erase(oldest.own_nonce);
        answered_.pop_front();
    }
}

} // namespace uvrdma::detail
