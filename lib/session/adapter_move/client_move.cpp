#include "session/adapter_move/adapter_move.hpp"
#include "transport/choice.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

// Time is counted in ticks, so that a busy loop on either side is not held against an address.
constexpr std::chrono::milliseconds move_tick{50};
constexpr int ticks_per_step = 12;
constexpr int ticks_between_waves = 2;
/// The addresses are called in so many waves at most, so that the last has time to answer too.
constexpr std::size_t max_waves = 4;

/// Calls the addresses of an invitation, and moves to the first that proves to be the server's, and to work.
class ClientsAdapterMove final : public AdapterMove {
public:
    ClientsAdapterMove(const Parts& parts, Setting setting, const ClientsSetting& as_client)
        : AdapterMove(parts, std::move(setting)), as_client_(as_client), timer_(parts.loop, [this] { on_tick(); }) {}

    void give_way() override { is_hurried_ = true; }

private:
    /// With neither a trial nor a failure, it waits to be called.
    struct Target {
        explicit Target(const Address& its_address) : address(its_address) {}

        Address address;
        std::optional<Trial> trial;
        int repeats = 0;
        Error failure;
    };

    std::optional<Result> take_steps() override;
    void request();
    void take_invitation(AdapterInvitation invitation);
    void on_tick();
    void count_tick();
    std::optional<Result> advance_calls();
    bool start_due_calls();
    void call(Target& target);
    bool has_passed_test(Target& target);
    void check_acceptance(const Target& target, const Trial& trial) const;
    void note_failure(Target& target, const Error& error);
    void note_winner(const Target& winner);
    void give_up();
    void remember(const Target& target, const std::string& why_useless);

    ClientsSetting as_client_;
    Timer timer_;
    AdapterInvitation invitation_;
    std::list<Target> targets_;
    std::chrono::milliseconds end_of_patience_{}; ///< It leaves the connect time to finish without the move.
    int ticks_left_ = ticks_per_step;
    int ticks_to_next_wave_ = 0;
    bool has_asked_ = false;
    bool is_tick_due_ = false;
    bool has_found_server_ = false;
    bool is_hurried_ = false;
};

std::optional<Move::Result> ClientsAdapterMove::take_steps() {
    if (!std::exchange(has_asked_, true)) request();
    if (const std::optional<std::string> heard = take_heard()) {
        AdapterInvitation invitation = AdapterInvitation::decode(*heard);
        if (!try_or_stay([&] { take_invitation(std::move(invitation)); })) return std::nullopt;
    }
    if (targets_.empty()) return std::nullopt;
    if (std::exchange(is_tick_due_, false)) count_tick();
    std::optional<Result> moved;
    try_or_stay([&] { moved = advance_calls(); });
    return moved;
}

void ClientsAdapterMove::request() {
    if (is_hurried_) {
        stay("the connect had no time left for it");
        return;
    }
    const auto now = parts().loop.now();
    end_of_patience_ = as_client_.deadline - (as_client_.deadline - now) / 4;
    const AdapterRequest request{(as_client_.deadline - now) / 2, describe_ends(first_link().local, first_link().peer)};
    ask(MoveMessage::adapter_request, request.encode(), MoveMessage::adapter_invitation);
}

void ClientsAdapterMove::take_invitation(AdapterInvitation invitation) {
    invitation_ = std::move(invitation);
    const Address& server = first_link().peer;
    std::list<Target> slow_ones;
    for (const Address& host : invitation_.hosts) {
        const Address address = host.with_port(server.port()).scoped_like(server);
        const DeadEnds::Finding* finding = session().dead_ends().find(server, address, parts().loop.now());
        Target& target = (finding ? slow_ones : targets_).emplace_back(address);
        if (finding && !finding->why_useless.empty()) {
            target.failure = {std::errc::host_unreachable, finding->why_useless + ", as found within the last minute"};
        }
    }
    targets_.splice(targets_.end(), slow_ones);
    timer_.start(move_tick);
}

void ClientsAdapterMove::on_tick() {
    is_tick_due_ = true;
    timer_.start(move_tick);
    wake();
}

/// A host that has a request may be the server, and only busy. Then a tick counts only if its loop has answered since.
void ClientsAdapterMove::count_tick() {
    if (parts().loop.now() >= end_of_patience_) is_hurried_ = true;
    EarlyLink& first = parts().first_link;
    if (is_hurried_ || first.notes.unfinished_work != 0) return;
    --ticks_left_;
    --ticks_to_next_wave_;
    const auto has_request = [](const Target& one) { return one.trial && one.trial->link->has_reached_peer(); };
    if (ticks_left_ > 0 && std::ranges::any_of(targets_, has_request)) first.start_fence();
}

/// Throws an Error once the connection has to stay.
std::optional<Move::Result> ClientsAdapterMove::advance_calls() {
    do {
        for (Target& target : targets_) {
            bool has_won = false;
            const Error error = failure_of([&] { has_won = has_passed_test(target); });
            if (error) note_failure(target, error);
            if (!has_won || !target.trial) continue;
            note_winner(target);
            return move_to(*target.trial);
        }
    } while (start_due_calls());
    const bool have_all_failed =
        std::ranges::all_of(targets_, [](const Target& one) { return static_cast<bool>(one.failure); });
    if (have_all_failed || ticks_left_ <= 0 || is_hurried_) give_up();
    return std::nullopt;
}

/// Returns whether it has started any.
bool ClientsAdapterMove::start_due_calls() {
    if (ticks_to_next_wave_ > 0 || is_hurried_) return false;
    const std::size_t wave_size = (targets_.size() + max_waves - 1) / max_waves;
    std::size_t started = 0;
    for (Target& target : targets_) {
        if (target.trial || target.failure || started == wave_size) continue;
        ++started;
        ticks_to_next_wave_ = ticks_between_waves;
        if (const Error error = failure_of([&] { call(target); })) note_failure(target, error);
    }
    return started != 0;
}

void ClientsAdapterMove::call(Target& target) {
    const auto make_data = [this, &target](const LinkFacts& link) {
        return invitation_.clients_data(tls(), describe_ends(link.local, target.address));
    };
    Trial& trial = target.trial.emplace(*this);
    trial.link.link =
        adapters().connect(target.address, as_client_.source, make_settings(trial, make_data), trial.link);
}

/// Takes the steps that a call can take now. Throws an Error if it has failed.
bool ClientsAdapterMove::has_passed_test(Target& target) {
    if (!target.trial) return false;
    Trial& trial = *target.trial;
    const EarlyLink::Notes& notes = trial.link.notes;
    if (notes.end) throw *notes.end ? Error(*notes.end) : disconnected_in_handshake_error();
    if (trial.has_sent_test) return trial.link.take_message().has_value();
    if (!notes.acceptance && !notes.rejection) return false;
    check_acceptance(target, trial);
    if (!std::exchange(has_found_server_, true)) ticks_left_ = ticks_per_step;
    ticks_to_next_wave_ = ticks_between_waves;
    send_test(trial);
    return false;
}

void ClientsAdapterMove::check_acceptance(const Target& target, const Trial& trial) const {
    const EarlyLink::Notes& notes = trial.link.notes;
    const std::string answer = notes.acceptance.value_or(notes.rejection.value_or(""));
    const protocol::Hello hello = protocol::decode_hello(as_bytes(answer)).value_or(protocol::Hello());
    if (hello.verdict == protocol::Verdict::unable) throw Error(Errc::rejected, printable(hello.data));
    const std::string ends = describe_ends(trial.link->facts().local, target.address);
    const bool has_token =
        is_same_in_constant_time(as_bytes(hello.data), as_bytes(invitation_.servers_data(tls(), ends)));
    if (notes.acceptance && hello.verdict == protocol::Verdict::proceed && has_token) return;
    throw Error(std::errc::permission_denied, "it leads to another host, or through a relay");
}

void ClientsAdapterMove::note_failure(Target& target, const Error& error) {
    target.trial.reset();
    ticks_to_next_wave_ = 0;
    const bool kernel_chooses_port = !as_client_.source || as_client_.source->port() == 0;
    if (target.repeats++ < find_transport(adapters_transport())->max_repeats(error, kernel_chooses_port)) return;
    target.failure = error;
    if (error == std::errc::permission_denied) remember(target, error.message());
}

void ClientsAdapterMove::note_winner(const Target& winner) {
    for (const Target& target : targets_) {
        if (&target == &winner) break;
        if (target.trial) remember(target, "");
    }
    session().dead_ends().forget(first_link().peer, winner.address);
    set_clients_port(invitation_.clients_port);
}

/// Throws the Error that says what has become of each address.
void ClientsAdapterMove::give_up() {
    std::string text;
    for (const Target& target : targets_) {
        std::string cause = target.failure.message();
        if (!target.failure) {
            const bool loses_test = target.trial && target.trial->has_sent_test;
            cause = loses_test ? "it connects, but a full packet does not get through, as with too small an MTU"
                               : "it does not answer";
            if (target.trial && !is_hurried_) remember(target, cause);
        }
        text += (text.empty() ? "" : "; ") + target.address.host() + ": " + cause;
    }
    throw Error(std::errc::host_unreachable, text);
}

void ClientsAdapterMove::remember(const Target& target, const std::string& why_useless) {
    if (parts().first_link.notes.end) return; // the server itself has gone, or has given the handshake up
    session().dead_ends().note(first_link().peer, target.address, why_useless, parts().loop.now());
}

} // namespace

std::unique_ptr<Move> start_adapter_move(const Move::Parts& parts, AdapterMove::Setting setting,
                                         AdapterMove::ClientsSetting as_client) {
    return std::make_unique<ClientsAdapterMove>(parts, std::move(setting), as_client);
}

} // namespace uvrdma::detail
