#include "simulation/moves/messages.hpp"

namespace test {

void Messages::send() {
    if (!side_.has_sent_last_message) try_send();
}

bool Messages::try_send() {
    const std::size_t size = side_.stage.draw_size();
    const auto call = [this](Parts data, Completion done) {
        if (data.parts.size() == 1) {
            side_.endpoint.send(std::move(data.parts.front()), std::move(done));
        } else {
            side_.endpoint.send(std::move(data), std::move(done));
        }
    };
    if (!operations_.hand_over({Operations::Kind::send}, pattern(size, side_.messages.size()), call)) return false;
    side_.note_message(size);
    return true;
}

void Messages::send_steadily(std::size_t count) {
    if (count == 0 || side_.has_sent_last_message) return;
    const auto send_next = [this, count](const Error& error) {
        if (!error) send_steadily(count - 1);
        return true;
    };
    const auto call = [this](Completion done) { side_.endpoint.send({}, std::move(done)); };
    if (operations_.start({.kind = Operations::Kind::send, .then = send_next}, call)) side_.note_message(0);
}

void Messages::finish() {
    if (!side_.is_receiving) receive();
    resume();
    is_finishing_ = true;
    operations_.drain([this] { send_last(); });
}

void Messages::send_last() {
    side_.has_sent_last_message = try_send();
    require(side_.has_sent_last_message || heap::failures() != 0, "there is room after drain");
    check_finished();
}

void Messages::check_finished() {
    const Side& peer = *side_.peer;
    if (side_.has_sent_last_message && peer.has_sent_last_message && received_ == peer.messages.size()) on_finished_();
}

void Messages::receive() {
    const bool is_timeout_over =
        std::chrono::milliseconds(virtual_loop::now() - side_.made_at) >= Options().close_timeout;
    if (!side_.is_receiving) side_.is_late_to_receive = is_timeout_over && !side_.is_open();
    side_.is_receiving = true;
    const Endpoint& endpoint = side_.endpoint;
    if (side_.stage.dice.one_in(2)) {
        endpoint.recv([this, endpoint, token = side_.stage.token](Buffer message) { on_message(message); });
        return;
    }
    endpoint.recv_into([this, endpoint, token = side_.stage.token](std::size_t size) { return lend(size); },
                       [this, token = side_.stage.token](const Error& error, std::span<std::byte> message) {
                           take_loan_back(error, message);
                       });
}

void Messages::pause() {
    if (is_finishing_) return;
    side_.is_paused = true;
    side_.endpoint.pause();
}

void Messages::resume() {
    side_.is_paused = false;
    side_.endpoint.resume();
}

std::optional<std::span<std::byte>> Messages::lend(std::size_t size) {
    const heap::Shielded shielded;
    side_.enter_callback();
    require(!side_.is_paused && !side_.has_closed, "no memory is asked for during a pause or after close");
    require(!loan_, "one loan ends before the next is asked for");
    require(size == side_.peer->messages.at(received_).size, "memory is asked for the next message");
    side_.improvise();
    if (side_.is_destroyed) return std::nullopt;
    if (!is_finishing_ && side_.stage.dice.one_in(8)) {
        side_.is_paused = true;
        return std::nullopt;
    }
    return loan_.emplace(side_.session.allocate(size + side_.stage.dice.below(2))).bytes();
}

void Messages::take_loan_back(const Error& error, std::span<std::byte> message) {
    const heap::Shielded shielded;
    side_.enter_callback();
    require(loan_ && message.data() == loan_->data(), "a loan comes back once");
    const std::optional<Buffer> loan = std::exchange(loan_, std::nullopt);
    require(!error || side_.stage.stormy || side_.has_closed, "no loan fails without a cause");
    if (!error) on_message(message);
}

void Messages::on_message(std::span<const std::byte> message) {
    const heap::Shielded shielded;
    side_.enter_callback();
    require(!side_.is_paused, "nothing is delivered during a pause");
    require(received_ < side_.peer->messages.size(), "only what was sent arrives");
    const Side::Message expected = side_.peer->messages[received_];
    require(message.size() == expected.size && is_pattern(message, received_), "messages arrive whole and in order");
    side_.check_arrival(expected.position);
    ++received_;
    check_finished();
    side_.improvise();
}

} // namespace test
