#pragma once

#include "channel.hpp"

namespace tool {

struct RelayEnds {
    ChannelPtr input;
    ChannelPtr output;
    /// If set, the input counts as ended once the peer has sent something and ended.
    bool input_ends_with_peer = false;
};

/// Copies from the input to `peer` and from `peer` to the output, each until its end of file, and then closes all
/// three. It reads from each side only as fast as the other side takes the bytes.
void relay(const Endpoint& peer, RelayEnds ends, Completion done);

} // namespace tool
