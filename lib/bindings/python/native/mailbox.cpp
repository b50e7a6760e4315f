#include "mailbox.hpp"

#include "convert.hpp"

namespace uvrdma::python {
namespace {

constexpr std::size_t max_held_bytes = std::size_t{64} << 10;

/// The fixed part bounds the number of empty messages.
std::size_t cost_of(std::size_t size) {
    return 64 + size;
}

} // namespace

Mailbox::Mailbox(const DriverPtr& driver, Endpoint endpoint, const PlainRoomPtr& plain_room)
    : endpoint_(std::move(endpoint)), receivers_(driver),
      plain_room_(endpoint_.protocol() == Protocol::plain ? plain_room : nullptr) {}

void Mailbox::open() {
    is_open_ = true;
    ask_for_messages();
}

void Mailbox::begin_send() {
    ++waiting_sends_;
    if (!is_open_) ask_for_messages();
}

void Mailbox::end_send() {
    --waiting_sends_;
    if (waiting_sends_ > 0 || is_open_) return;
    // Or the library would keep messages after a failure, for a program that may never ask for them.
    endpoint_.recv({});
    has_asked_ = false;
}

void Mailbox::ask_for_messages() {
    if (std::exchange(is_paused_, false)) endpoint_.resume();
    if (has_asked_) return;
    const auto self = shared_from_this();
    endpoint_.recv_into(WithGil([self](std::size_t size) { return self->place(size); }),
                        WithGil([self](const Error& error, std::span<std::byte>) { self->on_message(error); }));
    has_asked_ = true;
}

bool Mailbox::has_room_for(std::size_t size) const {
    if (messages_.empty() || held_bytes_ + cost_of(size) <= max_held_bytes) return true;
    return plain_room_ && plain_room_->used + cost_of(size) <= plain_room_->size;
}

void Mailbox::set_held_bytes(std::size_t bytes) {
    if (plain_room_) plain_room_->used = plain_room_->used - held_bytes_ + bytes;
    held_bytes_ = bytes;
}

std::optional<std::span<std::byte>> Mailbox::place(std::size_t size) {
    const bool is_wanted = is_open_ || waiting_sends_ > 0;
    if (!is_wanted || !has_room_for(size)) {
        is_paused_ = true;
        return std::nullopt;
    }
    arriving_ = allocate_bytes(size);
    return room_in(arriving_);
}

void Mailbox::on_message(const Error& error) {
    const py::object message = std::move(arriving_);
    if (error) return;
    messages_.push_back(message);
    set_held_bytes(held_bytes_ + cost_of(room_in(message).size()));
    receivers_.wake_one();
}

py::object Mailbox::take() {
    if (messages_.empty()) return {};
    is_open_ = true;
    py::object message = std::move(messages_.front());
    messages_.pop_front();
    set_held_bytes(held_bytes_ - cost_of(room_in(message).size()));
    if (messages_.empty() && std::exchange(is_paused_, false)) endpoint_.resume();
    return message;
}

void Mailbox::put_back(const py::bytes& message) {
    messages_.push_front(message);
    set_held_bytes(held_bytes_ + cost_of(room_in(message).size()));
    receivers_.wake_one();
}

void Mailbox::clear() {
    messages_.clear();
    set_held_bytes(0);
}

} // namespace uvrdma::python
