#include "layers/calls/line.hpp"

#include "base/errors.hpp"

namespace uvrdma::detail {

Line::Line(Endpoint endpoint, const CallLimits& limits)
    : endpoint_(std::move(endpoint)), limits_(limits), max_queued_bytes_(endpoint_.max_queued_bytes()),
      max_body_(std::max<std::uint64_t>(endpoint_.max_message_size(), Trailer::size) - Trailer::size) {
    if (endpoint_.protocol() != Protocol::framed) {
        throw Error(std::errc::not_supported, "calls need the framed protocol");
    }
    require_argument(limits.max_open_calls > 0 && limits.max_open_calls <= Trailer::id_count,
                     "max_open_calls must be from 1 to " + std::to_string(Trailer::id_count));
}

Error Line::too_large(const char* what, std::size_t size) const {
    const std::string limit = size > limits_.max_size
                                  ? "CallLimits::max_size, which is " + describe_size(limits_.max_size)
                                  : "the " + describe_size(max_body_) + " that the receiver's max_message_size leaves";
    return {std::errc::message_size, std::string("a ") + what + " of " + describe_size(size) + " is over " + limit};
}

} // namespace uvrdma::detail
