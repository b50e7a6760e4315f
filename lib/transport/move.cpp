#include "transport/move.hpp"

namespace uvrdma::detail {

void Move::on_message(Bytes message) {
    const std::optional<MoveMessage> expected = std::exchange(expected_, {});
    if (!expected || message.empty()) throw protocol_error("spoke out of turn while moving to a faster link");
    const auto type = static_cast<MoveMessage>(message.front());
    const std::string body = as_string(message.subspan(1));
    if (type == MoveMessage::stay) {
        obstacle_ = "the peer says: " + printable(body.substr(0, max_reason_size));
    } else if (type == *expected) {
        heard_ = body;
    } else {
        throw protocol_error("sent an unexpected message while moving to a faster link");
    }
}

std::optional<Move::Result> Move::advance() {
    std::optional<Result> result = obstacle_ ? std::nullopt : take_steps();
    if (!obstacle_) return result;
    Result stayed;
    stayed.obstacle = *obstacle_;
    return stayed;
}

void Move::check_clients_ends(std::string_view ends) const {
    if (ends == describe_ends(first_link().peer, first_link().local)) return;
    throw Error(std::errc::not_supported, "the two sides see different addresses, so a proxy is between them");
}

void Move::say(MoveMessage type, std::string_view body) {
    parts_.first_link.send(static_cast<char>(type) + std::string(body));
}

void Move::ask(MoveMessage type, std::string_view body, MoveMessage answer) {
    say(type, body);
    expect(answer);
}

void Move::stay(const std::string& obstacle) {
    say(MoveMessage::stay, obstacle.substr(0, max_reason_size));
    obstacle_ = obstacle;
}

} // namespace uvrdma::detail
