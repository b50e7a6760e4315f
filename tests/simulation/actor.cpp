#include "simulation/actor.hpp"

#include "support/data.hpp"

namespace test {

namespace {

constexpr std::uint64_t write_seeds = 1'000'000;

} // namespace

Actor::Actor(Stage& stage, Session& session)
    : stage_(stage), session_(session), memory_(std::size_t{2} << stage.size_bits),
      region_(session.expose(memory_, Access::read_write)) {}

void Actor::start(const Endpoint& endpoint) {
    stage_.on_callback();
    require(!std::exchange(is_started_, true), "an endpoint is given once");
    endpoint_ = endpoint;
    endpoint.on_close([this, endpoint, token = stage_.token](const Error& error) { on_close(error); });
    if (!stage_.dice.one_in(4)) receive();
    key_ = region_.key(endpoint); // an Error aborts the endpoint
    improvise();
}

void Actor::act() {
    if (!is_started_ || is_over_ || is_destroyed_ || stage_.moves_left == 0) return;
    --stage_.moves_left;
    const std::size_t move = stage_.dice.below(200);
    stage_.call([&] {
        if (move < 110) return send();
        if (move < 130) return write();
        if (move < 145) return read();
        if (move < 155) return flush();
        if (move < 165) return receive();
        if (move < 180) return is_paused_ = true, endpoint_.pause();
        if (move < 197) return is_paused_ = false, endpoint_.resume();
        if (move < 198) return close();
        if (!stage_.stormy) return;
        if (move == 198) return stage_.upset();
        has_closed_ = true;
        endpoint_.abort();
    });
}

void Actor::improvise() {
    while (stage_.dice.one_in(3)) act();
    if (stage_.stormy && stage_.dice.one_in(300)) {
        has_closed_ = true;
        throw Error(std::errc::io_error, "thrown by a callback");
    }
}

void Actor::enter_callback() const {
    stage_.on_callback();
    require(!is_over_, "on_close is the last callback");
    require(!is_destroyed_, "a destroyed session calls nobody");
}

Completion Actor::completion(bool is_admitted, std::function<void()> on_success) {
    ++pending_;
    return [this, is_admitted, on_success = std::move(on_success), token = stage_.token](const Error& error) mutable {
        enter_callback();
        require(std::exchange(token, {}) != nullptr, "a callback runs once");
        --pending_;
        require(is_admitted || error == Errc::closed, "a closed endpoint refuses operations");
        require(stage_.stormy || !is_admitted || !error, "nothing fails without a cause");
        if (!error && on_success) on_success();
        improvise();
    };
}

void Actor::hand_over(std::size_t size, std::uint64_t seed, const std::function<void(Payload, Completion)>& start) {
    const bool is_admitted = can_start();
    const std::size_t way = stage_.dice.below(4);
    if (way == 0) {
        // The loan ends with the callback, and the memory is then spoilt.
        const auto loan = std::make_shared<std::string>(pattern(size, seed));
        return start(borrow(*loan), [loan, done = completion(is_admitted)](const Error& error) mutable {
            loan->assign(loan->size(), '?');
            done(error);
        });
    }
    Completion done = !is_admitted || stage_.dice.one_in(2) ? completion(is_admitted) : nullptr;
    if (way == 1) {
        Buffer buffer = session_.allocate(size);
        fill_pattern(buffer.bytes(), seed);
        return start(std::move(buffer), std::move(done));
    }
    std::string bytes = pattern(size, seed);
    way == 2 ? start(bytes, std::move(done)) : start(std::move(bytes), std::move(done));
}

void Actor::send() {
    const std::size_t size = stage_.dice.size(stage_.size_bits);
    const std::size_t number = sent_.size();
    if (can_start()) sent_.push_back({size, writes_.size()});
    hand_over(size, number,
              [this](Payload data, Completion done) { endpoint_.send(std::move(data), std::move(done)); });
}

// Each write has a part of the peer's memory to itself.
void Actor::write() {
    if (!peer->key_ || !can_start()) return;
    const std::size_t offset = writes_.empty() ? 0 : writes_.back().offset + writes_.back().size;
    const std::size_t size = std::min(stage_.dice.size(stage_.size_bits), memory_.size() - offset);
    writes_.push_back({offset, size});
    hand_over(size, write_seeds + writes_.size() - 1, [&](Payload data, Completion done) {
        endpoint_.write(peer->key_->slice(offset, size), std::move(data), std::move(done));
    });
}

void Actor::read() {
    if (writes_.empty()) return;
    const std::size_t index = stage_.dice.below(writes_.size());
    const RemoteKey source = peer->key_->slice(writes_[index].offset, writes_[index].size);
    const auto result = std::make_shared<Buffer>();
    Completion done = completion(can_start(), [result, source, index] {
        require(result->size() == source.size() && is_pattern(*result, write_seeds + index), "a read sees the write");
    });
    if (stage_.dice.one_in(2)) {
        *result = session_.allocate(source.size());
        return endpoint_.read(source, borrow(*result), std::move(done));
    }
    endpoint_.read(source, [result, done = std::move(done)](const Error& error, Buffer data) mutable {
        *result = std::move(data);
        done(error);
    });
}

void Actor::flush() {
    endpoint_.flush(completion(endpoint_.is_open(), [this, writes = writes_.size()] {
        require(peer->sees_writes(writes), "after a flush the peer has the earlier writes");
    }));
}

void Actor::receive() {
    endpoint_.recv([this, endpoint = endpoint_, token = stage_.token](Buffer message) { on_message(message); });
}

bool Actor::sees_writes(std::size_t count) const {
    if (count == 0) return true;
    const Write& last = peer->writes_[count - 1];
    return is_pattern(std::span(memory_).subspan(last.offset, last.size), write_seeds + count - 1);
}

void Actor::on_message(const Buffer& message) {
    enter_callback();
    require(!is_paused_ && !has_closed_, "nothing is delivered during a pause or after close");
    require(received_ < peer->sent_.size(), "only what was sent arrives");
    const Message expected = peer->sent_[received_];
    require(message.size() == expected.size && is_pattern(message, received_), "messages arrive whole and in order");
    require(sees_writes(expected.writes_before), "a message sees the writes before it");
    ++received_;
    improvise();
}

void Actor::on_close(const Error& error) {
    enter_callback();
    is_over_ = true;
    require(pending_ == 0, "every operation's callback runs before on_close");
    require(stage_.stormy || !error, "a connection ends cleanly unless something broke");
    require(error || has_closed_ || received_ == peer->sent_.size(), "a clean end comes after every message");
    require(error || peer->has_closed_ || has_closed_, "only a close ends cleanly");
    endpoint_ = {};
}

void Actor::listen_up() {
    if (!is_started_ || is_over_ || is_destroyed_) return;
    receive();
    is_paused_ = false;
    endpoint_.resume();
}

void Actor::close() {
    if (!is_started_ || is_destroyed_) return;
    has_closed_ = true;
    endpoint_.close();
}

void Actor::check_settled() const {
    if (stage_.stormy) return;
    require(is_started_, "a connection comes up");
    require(pending_ == 0, "no operation hangs");
    require(has_closed_ || received_ == peer->sent_.size(), "every message arrives");
    require(is_over_ == (has_closed_ || peer->has_closed_), "a close ends both sides, and nothing else does");
    require(is_over_ || endpoint_.queued_bytes() == 0, "the queue empties");
}

void Actor::check_finished() const {
    require(!is_started_ || is_over_ || is_destroyed_, "on_close runs");
}

} // namespace test
