#include "endpoint/rejection.hpp"

#include "base/errors.hpp"
#include "protocol/hello.hpp"

namespace uvrdma::detail {
namespace {

using protocol::Verdict;

Error rejection(std::string_view reason) {
    const std::string shown = printable(reason);
    return {Errc::rejected, "rejected by the listener" + (shown.empty() ? "" : ": " + shown)};
}

/// InfiniBand and RoCE say the same for a plain listener's bare "no" as for a request that never got to it.
Error unexplained_rejection() {
    return {Errc::rejected, "rejected with no reason: by the listener, or by its host if the listener is for another "
                            "address or has too many requests waiting"};
}

Error missing_hello_error() {
    return {std::errc::protocol_not_supported,
            "the listener speaks the framed protocol, and got no hello that it knows: set Options::protocol to match, "
            "or upgrade the listener"};
}

} // namespace

Error plain_listener_error() {
    return {std::errc::protocol_not_supported,
            "the listener speaks the plain protocol: set Options::protocol to match"};
}

Error deny(std::string_view cause, Description& description) {
    description.was_denied = true;
    return {std::errc::permission_denied, "permission denied: " + std::string(cause)};
}

Error explain_rejection(Bytes private_data, const LinkFacts& link, Description& description) {
    const auto hello = protocol::decode_hello(private_data);
    if (!hello) {
        description.private_data = as_string(private_data);
        const bool is_unexplained = link.host_may_reject && printable(description.private_data).empty();
        return is_unexplained ? unexplained_rejection() : rejection(description.private_data);
    }
    if (hello->verdict == Verdict::speaks_plain) return plain_listener_error();
    if (hello->verdict == Verdict::speaks_framed) return missing_hello_error();
    if (hello->verdict == Verdict::denied) return deny(printable(hello->data), description);
    if (hello->verdict == Verdict::rejected) description.private_data = hello->data;
    description.suggests_fallback = hello->verdict == Verdict::unable && hello->suggests_fallback;
    return rejection(hello->data);
}

} // namespace uvrdma::detail
