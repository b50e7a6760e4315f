#include "session/gate.hpp"

#include "base/errors.hpp"

namespace uvrdma::detail {
namespace {

// Only a holder of the secret can add one, and an honest one takes it out again within a round trip.
constexpr std::size_t max_expected_clients = 4096;

/// Both sides read `cause`, so it names them as the client and the listener.
void require_secret(bool holds, const char* cause) {
    if (!holds) throw Error(std::errc::permission_denied, cause);
}

std::string ends_of(const Incoming& client) {
    return describe_ends(client.peer(), client.local());
}

/// Has the hello that came with the proof, and seals what the application answers.
class ProvenClient final : public Incoming {
public:
    ProvenClient(std::unique_ptr<Incoming>& client, std::shared_ptr<protocol::Proof> proof)
        : proof_(std::move(proof)), ends_(ends_of(*client)), client_(std::move(client)) {}

    Transport transport() const override { return client_->transport(); }
    Bytes private_data() const override { return as_bytes(proof_->clients_hello()); }
    Address peer() const override { return client_->peer(); }
    Address local() const override { return client_->local(); }
    Error obstacle() const override { return client_->obstacle(); }
    std::shared_ptr<Tls> tls() const override { return proof_->tls(); }
    void detach() override { client_->detach(); }
    KeyHolder key_holder(Fabric& fabric) override { return client_->key_holder(fabric); }

    LinkPtr accept(Fabric& fabric, const LinkSettings& settings, LinkEvents& events) override {
        LinkSettings sealed = settings;
        sealed.make_private_data = [&](const LinkFacts& link) {
            return proof_->seal_answer(as_bytes(settings.make_private_data(link)), ends_);
        };
        if (proof_->encrypts()) sealed.tls = proof_->tls();
        return client_->accept(fabric, sealed, events);
    }

    /// The library's own refusals are no secret, and would not fit if they were sealed.
    void reject(Bytes private_data) override {
        const std::optional<protocol::Hello> hello = protocol::decode_hello(private_data);
        const bool is_applications = hello && hello->verdict == protocol::Verdict::rejected;
        const std::string answer = is_applications ? proof_->seal_answer(private_data, ends_) : as_string(private_data);
        client_->reject(as_bytes(answer));
    }

private:
    std::shared_ptr<protocol::Proof> proof_;
    std::string ends_;
    std::unique_ptr<Incoming> client_;
};

} // namespace

void wrap_as_proven(std::unique_ptr<Incoming>& client, std::shared_ptr<protocol::Proof> proof) {
    client = std::make_unique<ProvenClient>(client, std::move(proof));
}

Gate::Standing Gate::admit(std::unique_ptr<Incoming>& client) {
    const std::optional<protocol::Hello> request = protocol::decode_hello(client->private_data());
    const bool has_secret = request && request->has_secret;
    if (!secret_) {
        require_secret(!has_secret, "the client has a secret, and the listener has none");
        return Standing::needs_no_proof;
    }
    require_secret(request.has_value(),
                   "the listener needs a secret, and the client has none, or is older than uvrdma 0.3: upgrade it");
    require_secret(has_secret, "the listener needs a secret, and the client has none");
    if (request->is_second_request) {
        take_second_request(client, *request);
        return Standing::is_proven;
    }
    check_first_request(*client, *request);
    return Standing::must_prove;
}

void Gate::check_first_request(const Incoming& client, const protocol::Hello& request) const {
    require_secret(has_right_check(secret_->key(), request), "the client's secret is not the listener's");
    require_secret(!secret_->is_reflected(mark_of(request), client.peer()),
                   "the listener's own session sent this request, which came back through another address");
    if (lacks_promised_encryption(options_, !request.lacks_device)) throw unencrypted_peer_error("the client");
}

/// A wrong token does not use the proof up, or anyone who has seen the request could keep its client out.
void Gate::take_second_request(std::unique_ptr<Incoming>& client, const protocol::Hello& request) {
    const auto found = expected_.find(mark_of(request));
    require_secret(found != expected_.end(),
                   "the client's proof of the secret was used before, is too old, or is meant for another listener");
    require_secret(found->second.proof->has_right_token(request, ends_of(*client)),
                   "the client's token is wrong, or has come through a relay");
    wrap_as_proven(client, found->second.proof);
    expected_.erase(found);
}

void Gate::expect(std::shared_ptr<protocol::Proof> proof, const Address& client) {
    if (expected_.size() == max_expected_clients) {
        throw Error(std::errc::no_buffer_space, "too many clients have proven the secret, and have yet to come back");
    }
    const auto place = expected_.try_emplace(proof->id(), *this, proof, client).first;
    place->second.place = place;
    if (const Error error = failure_of([&] { room_.enter(place->second); })) {
        expected_.erase(place);
        throw Error(error);
    }
}

void Gate::Expected::on_sent_away(WaitingRoom::Cause /*cause*/) noexcept {
    const auto describe = [this] {
        return Error(std::errc::timed_out,
                     "proved the secret, and asked for no second link within " + describe_time(gate.options_.timeout));
    };
    gate.events_.on_client_lost(client, or_no_memory(describe));
    gate.expected_.erase(place);
}

} // namespace uvrdma::detail
