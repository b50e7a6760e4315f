#include "transport/shm/move_talk.hpp"

#include "transport/shm/start_move.hpp"

namespace uvrdma::detail::shm {

bool begins_with_token(std::string_view packet, const Invitation::Token& token) {
    return is_same_in_constant_time(slice_of(as_bytes(packet), 0, token.size()), token);
}

std::unique_ptr<Move> start_move(Move::Parts parts) {
    return parts.is_client ? start_as_client(std::move(parts)) : start_as_server(std::move(parts));
}

void MoveTalk::on_message(Bytes message) {
    const std::optional<MessageType> expected = std::exchange(expected_, {});
    if (!expected || message.empty()) throw protocol_error("spoke out of turn while moving to shared memory");
    const auto type = static_cast<MessageType>(message.front());
    const std::string body = as_string(message.subspan(1));
    if (type == MessageType::stay) {
        obstacle_ = "the peer says: " + printable(body.substr(0, max_reason_size));
    } else if (type == *expected) {
        heard_ = body;
    } else {
        throw protocol_error("sent an unexpected message while moving to shared memory");
    }
}

std::optional<Move::Result> MoveTalk::advance() {
    if (!obstacle_ && take_steps()) return Result{.link = ShmLink::make(parts_, std::move(resources_))};
    if (obstacle_) return Result{.obstacle = *obstacle_};
    return std::nullopt;
}

void MoveTalk::say(MessageType type, std::string_view body) {
    Link& link = parts_.first_link;
    link.push();
    std::byte* message = link.room_to_send(1 + body.size());
    if (!message) throw disconnected_in_handshake_error();
    message[0] = static_cast<std::byte>(type);
    copy_bytes(message + 1, as_bytes(body));
    link.send_at_once(1 + body.size());
}

void MoveTalk::ask(MessageType type, std::string_view body, MessageType answer) {
    say(type, body);
    expect(answer);
}

void MoveTalk::stay(const std::string& obstacle) {
    say(MessageType::stay, obstacle.substr(0, max_reason_size));
    obstacle_ = obstacle;
}

bool MoveTalk::try_take_turn() {
    if (turn_.is_over()) throw Error(std::errc::timed_out, "the move was slow, or too many were under way");
    return turn_.try_take();
}

void MoveTalk::borrow_for_ring() {
    if (resources_.loan.try_raise_to(resting_size)) return;
    throw Error(std::errc::no_buffer_space,
                "the receive budget has no room for it: raise SessionOptions::receive_budget");
}

std::unique_ptr<Watcher> MoveTalk::watch(const LocalSocket& socket) {
    auto watcher = std::make_unique<Watcher>(parts_.loop, socket.descriptor(), [this](int, int) { parts_.wake(); });
    watcher->watch(UV_READABLE);
    return watcher;
}

} // namespace uvrdma::detail::shm
