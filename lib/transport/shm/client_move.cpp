#include "transport/shm/shm_move.hpp"

namespace uvrdma::detail::shm {
namespace {

class ClientMove final : public ShmMove {
public:
    explicit ClientMove(const Parts& parts) : ShmMove(parts) {}

    bool has_left_first_link() const override { return step_ == Step::awaiting_server; }

private:
    enum class Step { starting, awaiting_invitation, awaiting_file, awaiting_server };

    bool try_to_move() override;
    void request();
    void call(const std::string& invitation);
    void await_file();
    bool try_map_file();
    bool has_server_moved();

    Step step_ = Step::starting;
    Invitation invitation_{};
    std::unique_ptr<Watcher> watcher_;
};

bool ClientMove::try_to_move() {
    if (step_ == Step::starting) {
        request();
    } else if (const std::optional<std::string> invitation = take_heard()) {
        try_or_stay([&] {
            if (try_take_turn()) call(*invitation);
        });
    } else if (step_ == Step::awaiting_file) {
        await_file();
    } else if (step_ == Step::awaiting_server) {
        return has_server_moved();
    }
    return false;
}

void ClientMove::request() {
    const LinkFacts& link = first_link();
    bool may_ask = false;
    try_or_stay([&] {
        if (!is_on_one_host(link.local, link.peer)) {
            throw Error(std::errc::not_supported, "the server's address is not local");
        }
        if (!try_take_turn()) return;
        borrow_for_ring();
        may_ask = true;
    });
    if (!may_ask) return;
    ask(MoveMessage::request, describe_ends(link.local, link.peer), MoveMessage::invitation);
    step_ = Step::awaiting_invitation;
}

void ClientMove::call(const std::string& invitation) {
    if (invitation.size() < sizeof invitation_) throw protocol_error("sent a malformed invitation");
    std::memcpy(&invitation_, invitation.data(), sizeof invitation_);
    const Bytes port = as_bytes(invitation).subspan(sizeof invitation_);
    if (port.size() >= sizeof(std::uint16_t)) set_clients_port(load<std::uint16_t>(port.data()));
    resources().socket = LocalSocket::connect(invitation_.socket_id);
    resources().socket.send(invitation_.clients_token);
    watcher_ = watch(resources().socket);
    step_ = Step::awaiting_file;
}

void ClientMove::await_file() {
    bool is_mapped = false;
    try_or_stay([&] { is_mapped = try_take_turn() && try_map_file(); });
    if (!is_mapped) return;
    say(MoveMessage::commit);
    step_ = Step::awaiting_server;
}

/// False if the file has not come yet.
bool ClientMove::try_map_file() {
    const std::optional<LocalSocket::Packet> packet = resources().socket.receive_with_file();
    if (!packet) return false;
    if (packet->bytes.empty()) {
        throw Error(std::errc::connection_reset, "the server hung up its Unix socket, perhaps for lack of descriptors");
    }
    if (!begins_with_token(packet->bytes, invitation_.servers_token)) {
        throw Error(std::errc::permission_denied, "the owner of the Unix socket is not the server");
    }
    if (!packet->file) throw protocol_error("says: " + printable(packet->bytes.substr(token_size)));
    resources().memory = std::make_unique<Mapping>(packet->file);
    return true;
}

bool ClientMove::has_server_moved() {
    const std::optional<std::string> bell = resources().socket.receive();
    if (!bell) return false;
    if (bell->empty()) throw disconnected_in_handshake_error();
    watcher_.reset();
    return true;
}

} // namespace

std::unique_ptr<Move> start_as_client(const Move::Parts& parts) {
    return std::make_unique<ClientMove>(parts);
}

} // namespace uvrdma::detail::shm
