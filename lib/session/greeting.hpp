#pragma once

// What a link that carries a connection is opened with. `frame_receives` are those of its transport.

#include "protocol/credits.hpp"
#include "protocol/hello.hpp"
#include "session/checksums.hpp"
#include "transport/fabric.hpp"

namespace uvrdma::detail {

inline LinkSettings make_link_settings(const Options& options, const ReceivePlan& frame_receives,
                                       MakeLinksData make_private_data) {
    const auto [size, count, max_count] = frame_receives;
    const ReceivePlan framed{size, count + protocol::reserved_receives, max_count + protocol::reserved_receives};
    const ReceivePlan plain{options.receive_size, options.receive_count, options.receive_count};
    return {.options = options,
            .receives = options.protocol == Protocol::framed ? framed : plain,
            .make_private_data = std::move(make_private_data),
            .asks_for_crc = options.crc.value_or(false)};
}

/// It states this side's limits, offers no move and has no data.
inline protocol::Hello make_basic_hello(const Options& options, const ReceivePlan& frame_receives,
                                        const LinkFacts& link) {
    return {.lacks_device = !link.has_device,
            .lacks_atomics = !link.has_atomics,
            .refunds_credit = true,
            .wants_crc = !link.has_device && wants_crc(options, link.peer),
            .declines_crc = options.crc == false,
            .receives = static_cast<std::uint16_t>(frame_receives.count),
            .frame_size = static_cast<std::uint16_t>(frame_receives.size),
            .window = protocol::min_window,
            .max_message_size = options.max_message_size};
}

} // namespace uvrdma::detail
