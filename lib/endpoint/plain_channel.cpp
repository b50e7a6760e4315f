#include "endpoint/plain_channel.hpp"

#include "base/errors.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

// A link that can leave its input unread does so from this many unread messages on.
constexpr std::size_t long_backlog = 1024;
constexpr std::size_t max_backlog = 65'536;
// What an unread message takes beside its bytes.
constexpr std::size_t cost_per_message = 64;

} // namespace

Channel::Terms PlainChannel::make_terms(const Fabric& /*fabric*/, std::string_view user_data) {
    const ReceivePlan receives{options_.receive_size, options_.receive_count, options_.receive_count};
    auto make_private_data = [data = std::string(user_data)](const LinkFacts&) { return data; };
    return {{options_, receives, std::move(make_private_data)}, receives.size * receives.count};
}

Error PlainChannel::open(const LinkFacts& link) {
    description_.max_message_size = link.max_transfer;
    description_.message_limit_name = "the device's limit";
    is_open_ = true;
    return {};
}

void PlainChannel::receive(Bytes message, std::size_t /*placed*/) {
    if (is_discarding_) return;
    check_backlog();
    BlockPtr copy = copy_to_block(message);
    if (!copy) throw out_of_memory(message.size());
    unread_.push(std::move(copy));
    ++unread_count_;
    unread_bytes_ += cost_per_message + message.size();
}

void PlainChannel::check_backlog() const {
    // Before the connection is open, the user has had no chance to ask for messages.
    const bool takes_none = is_open_ && !is_wanted_;
    if (takes_none && unread_count_ >= options_.receive_count) {
        throw Error(std::errc::no_buffer_space,
                    "the peer sent more than receive_count (" + std::to_string(options_.receive_count) +
                        ") messages while none were taken; the plain protocol cannot stop it");
    }
    if (unread_count_ >= std::max<std::size_t>(max_backlog, options_.receive_count)) {
        throw Error(std::errc::no_buffer_space,
                    "the peer is " + std::to_string(unread_count_) +
                        " messages ahead of the receiver; the plain protocol cannot stop it");
    }
}

bool PlainChannel::is_backlogged() const {
    return unread_count_ >= long_backlog && can_deliver();
}

BlockPtr PlainChannel::take_message() {
    if (!can_deliver()) return nullptr;
    BlockPtr message = unread_.pop();
    --unread_count_;
    unread_bytes_ -= cost_per_message + message->size;
    return message;
}

std::optional<std::size_t> PlainChannel::unread_bytes() const {
    if (unread_.empty()) return std::nullopt;
    return unread_bytes_;
}

void PlainChannel::discard_messages() {
    is_discarding_ = true;
    unread_.clear();
    unread_count_ = 0;
    unread_bytes_ = 0;
}

} // namespace uvrdma::detail
