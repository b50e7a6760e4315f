#pragma once

// What a link that carries a connection is opened with. Its transport has planned the `frame_queues`.

#include "protocol/credits.hpp"
#include "protocol/hello.hpp"
#include "session/checksums.hpp"
#include "transport/fabric.hpp"

namespace uvrdma::detail {

inline LinkSettings make_link_settings(const Options& options, QueuePlan frame_queues,
                                       MakeLinksData make_private_data) {
    frame_queues.receives += protocol::reserved_receives;
    frame_queues.max_receives += protocol::reserved_receives;
    const QueuePlan plain_queues{options.receive_size, options.receive_count, options.receive_count};
    return {.options = options,
            .queues = options.protocol == Protocol::framed ? frame_queues : plain_queues,
            .make_private_data = std::move(make_private_data),
            .asks_for_crc = options.crc.value_or(false)};
}

/// It states this side's limits, offers no move and has no data.
inline protocol::Hello make_basic_hello(const Options& options, const QueuePlan& frame_queues, const LinkFacts& link) {
    return {.lacks_device = !link.has_device,
            .lacks_atomics = !link.has_atomics,
            .refunds_credit = true,
            .wants_crc = !link.has_device && wants_crc(options, link.peer),
            .declines_crc = options.crc == false,
            .receives = static_cast<std::uint16_t>(frame_queues.receives),
            .frame_size = static_cast<std::uint16_t>(frame_queues.receive_size),
            .window = protocol::min_window,
            .max_message_size = options.max_message_size};
}

} // namespace uvrdma::detail
