#pragma once

// The options structs grow at their ends, so a caller's may be shorter or longer than the library's.
// doc/architecture.md has the rules for adding a field.

#include <uvrdma/calls.hpp>
#include <uvrdma/options.hpp>

#include <tuple>

namespace uvrdma::detail {

inline constexpr std::tuple session_option_fields{
    &SessionOptions::busy_poll,
    &SessionOptions::keep_alive_timeout,
    &SessionOptions::receive_budget,
    &SessionOptions::secret,
};

inline constexpr std::tuple option_fields{
    &Options::transport,
    &Options::protocol,
    &Options::timeout,
    &Options::close_timeout,
    &Options::private_data,
    &Options::max_message_size,
    &Options::max_queued_bytes,
    &Options::source_address,
    &Options::traffic_class,
    &Options::ack_timeout,
    &Options::crc,
    &Options::max_handshakes,
    &Options::receive_size,
    &Options::receive_count,
    &Options::speak_first_after,
    &Options::peer_to_peer,
    &Options::disable_shared_memory,
};

inline constexpr std::tuple share_option_fields{&ShareOptions::handed_only};

inline constexpr std::tuple group_option_fields{
    &GroupOptions::transport,     &GroupOptions::network_interface, &GroupOptions::send_only,
    &GroupOptions::receive_count, &GroupOptions::max_queued_bytes,  &GroupOptions::hop_limit,
};

inline constexpr std::tuple call_limit_fields{
    &CallLimits::max_size,
    &CallLimits::max_open_calls,
    &CallLimits::max_waiting_bytes,
};

/// Throws an Error if `options` has a byte other than zero from the offset `known_size` up to `given_size`.
void refuse_unknown_fields(const void* options, std::size_t known_size, std::size_t given_size);

/// A copy of the caller's options in the library's layout. The fields that the caller lacks have their defaults.
template <class Struct, class... Fields>
Struct in_own_layout(const Struct& given, std::size_t given_end, const std::tuple<Fields Struct::*...>& fields) {
    refuse_unknown_fields(&given, sizeof(Struct), given_end);
    Struct own;
    const auto copy_if_given = [&](auto field) {
        if (end_offset(own, own.*field) <= given_end) own.*field = given.*field;
    };
    std::apply([&](auto... each) { (copy_if_given(each), ...); }, fields);
    return own;
}

} // namespace uvrdma::detail
