#pragma once

#include "wire.hpp"

#include <vector>

namespace rsocket {

/// The memory that the peer writes its bytes to, and the count of what the peer may still send.
/// The ring has two halves. Each is offered as one buffer, and again once all of it has been read.
class ReceiveRing {
public:
    static constexpr std::size_t size = 128 * 1024;
    static constexpr std::size_t buffer_size = size / 2;
    static constexpr std::uint16_t credits = 128;

    /// A buffer for the peer.
    struct Offer {
        std::uint64_t number; ///< How many buffers came before it.
        std::size_t offset;   ///< Where it begins in the ring.
    };

    explicit ReceiveRing(uvrdma::Session& session);

    const uvrdma::Region& region() const { return region_; }
    /// Shuts the peer out. Unread bytes remain.
    void revoke() { region_ = {}; }

    /// Notes a data message. Throws `uvrdma::Error` if the peer had no room for that many bytes.
    void add(std::uint32_t byte_count);
    bool has_unread() const { return read_ < written_; }
    std::string take_unread();

    bool has_free_buffer() const { return offered_ + buffer_size <= read_ + size; }
    Offer offer_free_buffer();

    bool owes_credits() const { return messages_ - messages_at_grant_ >= credits / 2; }
    /// The value for a credits message.
    std::uint16_t grant_credits();

private:
    std::vector<char> bytes_;
    uvrdma::Region region_;
    // Positions in the stream.
    std::uint64_t read_ = 0;
    std::uint64_t written_ = 0;
    std::uint64_t offered_ = buffer_size; ///< The greeting offers the first buffer.
    // Counts of data messages.
    std::uint64_t messages_ = 0;
    std::uint64_t messages_at_grant_ = 0;
};

} // namespace rsocket
