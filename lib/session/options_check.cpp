#include "session/options_check.hpp"

#include "base/errors.hpp"
#include "base/time.hpp"
#include "protocol/hello.hpp"
#include "transport/choice.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_receive_size = 1024 * mebibyte;

} // namespace

void check(const SessionOptions& options) {
    require_argument(options.busy_poll >= 0us, "busy_poll must not be negative");
    // TCP counts its keep-alive in whole seconds, and the timeout has to span four of its probes.
    require_argument(options.keep_alive_timeout == 0ms || options.keep_alive_timeout >= 4s,
                     "keep_alive_timeout must be at least 4 s, or 0 for never");
}

void check_private_data(std::string_view data, Protocol protocol) {
    const std::size_t limit = protocol == Protocol::framed ? protocol::max_user_data : protocol::max_private_data;
    if (data.size() <= limit) return;
    throw Error(std::errc::message_size, "private data of " + describe_size(data.size()) + " is over the limit of " +
                                             describe_size(limit) + ": send it as a message");
}

std::shared_ptr<const Options> checked(const Options& options) {
    require_argument(options.timeout > 0ms, "timeout must be positive");
    require_argument(options.close_timeout > 0ms, "close_timeout must be positive");
    require_argument(options.max_queued_bytes > 0, "max_queued_bytes must be positive");
    require_argument(options.max_handshakes > 0, "max_handshakes must be positive");
    require_argument(options.ack_timeout.value_or(1us) > 0us, "ack_timeout must be positive");
    require_argument(options.speak_first_after.value_or(0ms) >= 0ms, "speak_first_after must not be negative");
    require_argument(options.receive_size > 0 && options.receive_size <= max_receive_size,
                     "receive_size must be from 1 byte to " + describe_size(max_receive_size));
    require_argument(options.receive_count > 0 && options.receive_count <= max_receive_count,
                     "receive_count must be from 1 to " + std::to_string(max_receive_count));
    check_private_data(options.private_data, options.protocol);

    auto copy = std::make_shared<Options>(options);
    copy->transport = with_environment(options.transport);
    copy->disable_shared_memory = !allows_shared_memory(*copy);
    copy->timeout = std::min(copy->timeout, longest_time);
    return copy;
}

} // namespace uvrdma::detail
