#include "endpoint/plain_channel.hpp"

#include "base/errors.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

// A link that can leave its input unread does so from this many unread messages on.
constexpr std::size_t long_backlog = 1024;
constexpr std::size_t max_backlog = 65'536;

} // namespace

PlainChannel::PlainChannel(const Parts& parts)
    : options_(parts.options), traffic_(parts.traffic), transfers_(parts.transfers), inbox_(parts.inbox) {
    inbox_.set_limits(window_, UINT64_MAX); // the link's receives bound a message
}

bool PlainChannel::receive(Bytes message, std::size_t /*placed*/) {
    make_room();
    inbox_.add({protocol::RecordType::message, message});
    ++message_count_;
    return true;
}

void PlainChannel::receive_immediate(const Immediate& immediate) {
    make_room();
    inbox_.add_immediate(immediate);
}

std::uint64_t PlainChannel::unread_count() const {
    if (inbox_.is_discarding()) return 0;
    return message_count_ - traffic_.counters().messages_received + inbox_.unread_writes();
}

void PlainChannel::make_room() {
    const std::uint64_t count = unread_count();
    // Before the connection is open, the user has had no chance to ask for messages.
    const bool takes_none = is_open_ && !inbox_.can_advance() && !inbox_.wanted().is_between_awaits;
    if (takes_none && count >= options_.receive_count) {
        throw Error(std::errc::no_buffer_space,
                    "the peer sent more than receive_count (" + std::to_string(options_.receive_count) +
                        ") messages while none were taken; the plain protocol cannot stop it");
    }
    if (count >= std::max<std::size_t>(max_backlog, options_.receive_count)) {
        throw Error(std::errc::no_buffer_space,
                    "the peer is " + std::to_string(count) +
                        " messages ahead of the receiver; the plain protocol cannot stop it");
    }
    window_.take();
}

bool PlainChannel::is_backlogged() const {
    return unread_count() >= long_backlog && inbox_.can_advance();
}

} // namespace uvrdma::detail
