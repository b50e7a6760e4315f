#include "transport/shm/shm_move.hpp"

#include "loop/random_bytes.hpp"

#include <list>

namespace uvrdma::detail::shm {
namespace {

// Anyone on the host can call the socket. When more callers than this are silent, the oldest is dropped.
constexpr std::size_t max_callers = 8;

class ServerMove final : public ShmMove {
public:
    explicit ServerMove(const Parts& parts) : ShmMove(parts) { expect(MoveMessage::request); }

private:
    enum class Step { awaiting_request, awaiting_turn, awaiting_call, awaiting_verdict };

    struct WatchedSocket {
        LocalSocket socket;
        std::unique_ptr<Watcher> watcher;
    };

    bool try_to_move() override;
    void invite();
    void listen();
    void await_call();
    std::optional<LocalSocket> find_client();
    void hand_over_file(LocalSocket client);

    Step step_ = Step::awaiting_request;
    std::string request_;
    Invitation invitation_{};
    std::optional<WatchedSocket> listener_;
    std::list<WatchedSocket> callers_;
    bool has_handed_over_ = false;
};

bool ServerMove::try_to_move() {
    std::optional<std::string> heard = take_heard();
    if (heard && step_ != Step::awaiting_request) {
        if (!has_handed_over_) throw protocol_error("committed to shared memory that it does not have");
        return true;
    }
    if (heard) {
        request_ = std::move(*heard);
        step_ = Step::awaiting_turn;
    }
    if (step_ == Step::awaiting_turn) {
        invite();
    } else if (step_ == Step::awaiting_call) {
        await_call();
    }
    return false;
}

void ServerMove::invite() {
    const bool goes_on = try_or_stay([&] {
        check_clients_ends(request_);
        if (try_take_turn()) listen();
    });
    if (!goes_on || !listener_) return;
    std::array<std::byte, sizeof(std::uint16_t)> port{};
    store<std::uint16_t>(port.data(), clients_port());
    const std::string body = as_string(std::as_bytes(std::span(&invitation_, 1))) + as_string(port);
    ask(MoveMessage::invitation, body, MoveMessage::commit);
    step_ = Step::awaiting_call;
}

void ServerMove::listen() {
    borrow_for_ring();
    fill_with_random(std::as_writable_bytes(std::span(&invitation_, 1)));
    listener_ = WatchedSocket{LocalSocket::listen(invitation_.socket_id), nullptr};
    listener_->watcher = watch(listener_->socket);
}

// It is the client's turn on the first link. After a failure here, it finds its socket closed, and says that it stays.
void ServerMove::await_call() {
    std::optional<LocalSocket> client;
    const Error error = failure_of([&] {
        if (try_take_turn()) client = find_client();
    });
    if (!client && !error) return;
    step_ = Step::awaiting_verdict;
    listener_.reset();
    callers_.clear();
    if (client) failure_of([&] { hand_over_file(std::move(*client)); });
}

std::optional<LocalSocket> ServerMove::find_client() {
    // One new caller for each turn, so that each is heard before it can be the oldest.
    if (std::optional<LocalSocket> socket = listener_->socket.accept()) {
        if (callers_.size() == max_callers) callers_.pop_front();
        WatchedSocket& caller = callers_.emplace_back(WatchedSocket{std::move(*socket), nullptr});
        caller.watcher = watch(caller.socket);
    }
    for (auto caller = callers_.begin(); caller != callers_.end();) {
        const std::optional<std::string> packet = caller->socket.receive();
        if (packet && begins_with_token(*packet, invitation_.clients_token)) return std::move(caller->socket);
        caller = packet ? callers_.erase(caller) : std::next(caller);
    }
    return std::nullopt;
}

void ServerMove::hand_over_file(LocalSocket client) {
    const std::string token = as_string(invitation_.servers_token);
    const Error error = failure_of([&] {
        const Descriptor file = make_sealed_file();
        resources().memory = std::make_unique<Mapping>(file);
        client.send(as_bytes(token), file);
    });
    if (error) client.send(as_bytes(token + error.message().substr(0, max_reason_size)));
    resources().socket = std::move(client);
    has_handed_over_ = !error;
}

} // namespace

std::unique_ptr<Move> start_as_server(const Move::Parts& parts) {
    return std::make_unique<ServerMove>(parts);
}

} // namespace uvrdma::detail::shm
