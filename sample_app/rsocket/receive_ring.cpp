#include "receive_ring.hpp"

#include <algorithm>

namespace rsocket {

ReceiveRing::ReceiveRing(uvrdma::Session& session)
    : bytes_(size), region_(session.expose(bytes_, uvrdma::Access::write)) {}

void ReceiveRing::add(std::uint32_t byte_count) {
    // No write crosses the end of a buffer.
    const std::uint64_t room = std::min(offered_ - written_, buffer_size - written_ % buffer_size);
    if (byte_count == 0 || byte_count > room) {
        throw violation("announced " + std::to_string(byte_count) + " bytes, with room for " + std::to_string(room));
    }
    written_ += byte_count;
    ++messages_;
}

std::string ReceiveRing::take_unread() {
    std::string unread;
    while (has_unread()) {
        const std::size_t offset = read_ % size;
        const std::size_t count = std::min<std::uint64_t>(written_ - read_, size - offset);
        unread.append(bytes_.data() + offset, count);
        read_ += count;
    }
    return unread;
}

ReceiveRing::Offer ReceiveRing::offer_free_buffer() {
    const Offer offer{offered_ / buffer_size, offered_ % size};
    offered_ += buffer_size;
    return offer;
}

// A message frees its receive on arrival, so credits need not wait for the reader. Buffers do.
std::uint16_t ReceiveRing::grant_credits() {
    messages_at_grant_ = messages_;
    return static_cast<std::uint16_t>(messages_ + credits);
}

} // namespace rsocket
