#include "session/adapter_move/adapter_move.hpp"
#include "transport/choice.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

/// Invites the client, and accepts one link at each address. The client's first frame shows which it has chosen.
class ServersAdapterMove final : public AdapterMove {
public:
    ServersAdapterMove(const Parts& parts, Setting setting, ServersSetting as_server)
        : AdapterMove(parts, std::move(setting)), as_server_(std::move(as_server)) {
        expect(MoveMessage::adapter_request);
    }

    bool has_left_first_link() const override { return std::ranges::any_of(trials_, &Trial::has_sent_test); }

private:
    struct Accepted : Trial {
        using Trial::Trial;
        std::string clients_hello;
    };

    std::optional<Result> take_steps() override;
    void take_request(const AdapterRequest& request);
    std::vector<Address> choose_hosts() const;
    void invite();
    void answer(Incoming& request);
    void accept(Incoming& request);
    bool is_chosen(Accepted& trial);

    ServersSetting as_server_;
    std::vector<Address> unused_hosts_;
    AdapterInvitation invitation_;
    std::optional<Switchboard::Invitee> invitee_; ///< Set once the client is invited.
    std::list<Accepted> trials_;
};

std::optional<Move::Result> ServersAdapterMove::take_steps() {
    if (const std::optional<std::string> heard = take_heard()) {
        const AdapterRequest request = AdapterRequest::decode(*heard);
        if (!try_or_stay([&] { take_request(request); })) return std::nullopt;
    }
    if (!invitee_) {
        if (!unused_hosts_.empty()) invite();
        return std::nullopt;
    }
    for (const auto& request : invitee_->take_requests()) answer(*request);
    for (auto trial = trials_.begin(); trial != trials_.end();) {
        bool has_frame = false;
        const Error error = failure_of([&] { has_frame = is_chosen(*trial); });
        if (has_frame) {
            trial->link.notes.acceptance = std::move(trial->clients_hello);
            return move_to(*trial);
        }
        trial = error || trial->link.notes.end ? trials_.erase(trial) : std::next(trial);
    }
    return std::nullopt;
}

void ServersAdapterMove::take_request(const AdapterRequest& request) {
    check_clients_ends(request.ends);
    if (as_server_.has_given_keys) {
        throw Error(std::errc::not_supported, "the server's private data may hold keys, which work only on this link");
    }
    unused_hosts_ = choose_hosts();
    turn().be_patient(std::min(request.patience, options().timeout / 2));
}

/// Gives at least one, the likeliest first, or throws an Error.
std::vector<Address> ServersAdapterMove::choose_hosts() const {
    auto [hosts, why_none] = as_server_.switchboard->adapters();
    const Address& called = first_link().local;
    const auto is_called = [&](const Address& host) {
        return host.host_without_scope() == called.host_without_scope();
    };
    // A client could not tell to which of its interfaces another link-local address belongs.
    std::erase_if(hosts, [&](const Address& host) { return host.is_link_local() && !is_called(host); });
    if (hosts.empty()) throw Error(std::errc::no_such_device, why_none);
    if (as_server_.may_share_memory) std::erase_if(hosts, std::not_fn(is_called));
    if (hosts.empty()) throw Error(std::errc::not_supported, "on one host, shared memory is faster");
    std::stable_partition(hosts.begin(), hosts.end(),
                          [&](const Address& host) { return host.family() == called.family(); });
    std::stable_partition(hosts.begin(), hosts.end(), is_called);
    return hosts;
}

void ServersAdapterMove::invite() {
    std::string body;
    const bool goes_on = try_or_stay([&] {
        // Turns only set the pace. A client that has waited in vain must not lose its adapter to those that stall.
        if (!turn().is_over() && !turn().try_take()) return;
        invitation_ = AdapterInvitation::make(clients_port(), unused_hosts_);
        unused_hosts_ = invitation_.hosts;
        body = invitation_.encode();
        invitee_.emplace(as_server_.switchboard, invitation_.id, parts().loop, [this] { wake(); });
    });
    if (goes_on && invitee_) ask(MoveMessage::adapter_invitation, body, MoveMessage::stay);
}

/// After any failure here, the client says that it stays.
void ServersAdapterMove::answer(Incoming& request) {
    const Error error = failure_of([&] { accept(request); });
    if (!error) return;
    const bool is_stranger = error == std::errc::permission_denied;
    const auto verdict = is_stranger ? protocol::Verdict::denied : protocol::Verdict::unable;
    failure_of([&] { reject_invited(request, verdict, error.message()); });
}

void ServersAdapterMove::accept(Incoming& request) {
    const std::string ends = describe_ends(request.peer(), request.local());
    const auto hello = protocol::decode_hello(request.private_data());
    const auto host =
        std::ranges::find(unused_hosts_, request.local().host_without_scope(), &Address::host_without_scope);
    const bool has_token =
        hello && hello->verdict == protocol::Verdict::proceed &&
        is_same_in_constant_time(as_bytes(hello->data), as_bytes(invitation_.clients_data(tls(), ends)));
    if (!has_token || host == unused_hosts_.end()) {
        throw Error(std::errc::permission_denied, "the client's token is wrong or used, or has come through a relay");
    }
    if (request.transport() != adapters_transport()) {
        throw Error(std::errc::no_such_device, "no adapter serves this address any more");
    }
    if (const Error obstacle = request.obstacle()) throw Error(obstacle);

    std::list<Accepted> accepted;
    Accepted& trial = accepted.emplace_back(*this);
    trial.clients_hello = as_string(request.private_data());
    const auto show_token = [&](const LinkFacts& /*link*/) { return invitation_.servers_data(tls(), ends); };
    trial.link.link = request.accept(adapters(), make_settings(trial, show_token), trial.link);
    trials_.splice(trials_.end(), accepted);
    unused_hosts_.erase(host);
    turn().note_progress();
}

/// Answers the client's test. Returns whether its first frame has followed.
bool ServersAdapterMove::is_chosen(Accepted& trial) {
    if (!trial.has_sent_test && trial.link.take_message()) {
        send_test(trial);
        turn().note_progress();
    }
    return !trial.link.notes.arrivals.empty();
}

} // namespace

std::unique_ptr<Move> start_adapter_move(const Move::Parts& parts, AdapterMove::Setting setting,
                                         AdapterMove::ServersSetting as_server) {
    return std::make_unique<ServersAdapterMove>(parts, std::move(setting), std::move(as_server));
}

} // namespace uvrdma::detail
