#include "endpoint/channel.hpp"

#include "endpoint/framed/framed_channel.hpp"
#include "endpoint/plain_channel.hpp"

namespace uvrdma::detail {

std::unique_ptr<Channel> make_channel(Channel::Parts parts) {
    if (parts.options.protocol == Protocol::plain) return std::make_unique<PlainChannel>(parts);
    return std::make_unique<FramedChannel>(std::move(parts));
}

} // namespace uvrdma::detail
