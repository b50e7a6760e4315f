#include "layers/calls/line.hpp"

#include "base/time.hpp"
#include "endpoint/start_operation.hpp"

namespace uvrdma::detail {

std::uint32_t time_on_wire(std::uint64_t deadline_ns, std::uint64_t now_ns) {
    if (deadline_ns == no_deadline) return Trailer::no_timeout;
    const std::int64_t time_ms = whole_time_until(deadline_ns, now_ns).count();
    return static_cast<std::uint32_t>(std::min<std::int64_t>(time_ms, Trailer::no_timeout - 1));
}

Line::Line(Endpoint endpoint, const CallLimits& limits)
    : endpoint_(std::move(endpoint)), connection_(Internals::connection(endpoint_)), limits_(limits),
      max_body_(std::max<std::uint64_t>(endpoint_.max_message_size(), Trailer::size) - Trailer::size) {
    if (endpoint_.protocol() != Protocol::framed) {
        throw Error(std::errc::not_supported, "calls need the framed protocol");
    }
    require_argument(limits.max_open_calls > 0 && limits.max_open_calls <= Trailer::id_count,
                     "max_open_calls must be from 1 to " + std::to_string(Trailer::id_count));
}

std::uint64_t Line::send(Payload& body, const Trailer& trailer, std::uint64_t deadline_ns) const noexcept {
    const std::uint64_t number = connection_.last_message_started() + 1;
    if (!endpoint_.is_open()) return number;
    const auto bytes = trailer.encode();
    std::array<Payload, 2> parts{std::move(body), bytes};
    Callback<void(MutableBytes)> update_time;
    if (deadline_ns != no_deadline) {
        update_time = [later = trailer, deadline_ns](MutableBytes copied) mutable {
            later.time_ms = time_on_wire(deadline_ns, uv_hrtime());
            copy_bytes(copied.last(Trailer::size).data(), later.encode());
        };
    }
    start_layers_message(connection_, parts, update_time);
    return number;
}

Error Line::too_large(const char* what, std::size_t size) const {
    const std::string limit = size > limits_.max_size
                                  ? "CallLimits::max_size, which is " + describe_size(limits_.max_size)
                                  : "the " + describe_size(max_body_) + " that the receiver's max_message_size leaves";
    return {std::errc::message_size, std::string("a ") + what + " of " + describe_size(size) + " is over " + limit};
}

} // namespace uvrdma::detail
