#pragma once

#include "channel.hpp"

namespace tool {

struct RelayEnds {
    ChannelPtr input;
    ChannelPtr output;
    /// Once the peer has sent something and ended, so does the input.
    bool input_ends_with_peer = false;
};

/// Copies from the input to `peer` and from `peer` to the output, each until its end of file, and then closes all.
/// A slow side holds the other back.
void relay(const Endpoint& peer, RelayEnds ends, Completion done);

} // namespace tool
