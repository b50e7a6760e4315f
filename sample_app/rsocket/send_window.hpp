#pragma once

#include "wire.hpp"

#include <optional>
#include <vector>

namespace rsocket {

/// What the peer allows this side to send: its credits, and the buffers that it offers in this side's target list.
class SendWindow {
public:
    explicit SendWindow(uvrdma::Session& session);

    /// The target list.
    const uvrdma::Region& region() const { return region_; }
    /// Shuts the peer out.
    void revoke() { region_ = {}; }

    void open(const Greeting& peer);
    /// Notes a credits message. Throws `uvrdma::Error` if it takes credits back.
    void raise_limit(std::uint16_t limit);
    /// Spends a credit on a place for up to `wanted` bytes. Gives nothing while the peer has no room.
    std::optional<uvrdma::RemoteKey> reserve(std::size_t wanted);

private:
    std::uint16_t credits_until(std::uint16_t limit) const { return static_cast<std::uint16_t>(limit - sent_); }
    bool take_next_buffer();

    std::vector<Target> target_list_;
    uvrdma::Region region_;
    std::size_t next_entry_ = 1; ///< The greeting's buffer stands for entry 0.
    uvrdma::RemoteKey unfilled_; ///< The rest of the buffer in use.
    // Counts of data messages, which wrap.
    std::uint16_t sent_ = 0;
    std::uint16_t limit_ = 0;
    std::uint16_t spare_credits_ = 0;
};

} // namespace rsocket
