#include "session/rejection.hpp"

#include "base/errors.hpp"
#include "protocol/hello.hpp"

namespace uvrdma::detail {
namespace {

Error rejected_for(std::string_view reason) {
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

Rejection by_plain_listener() {
    return {
        {std::errc::protocol_not_supported, "the listener speaks the plain protocol: set Options::protocol to match"}};
}

Rejection denial(std::string_view cause) {
    return {{std::errc::permission_denied, "permission denied: " + std::string(cause)}};
}

Rejection explain_rejection(Bytes private_data, const LinkFacts& link) {
    using protocol::Verdict;
    const auto hello = protocol::decode_hello(private_data);
    if (!hello) {
        const std::string data = as_string(private_data);
        const bool is_unexplained = link.host_may_reject && printable(data).empty();
        return {is_unexplained ? unexplained_rejection() : rejected_for(data), data};
    }
    switch (hello->verdict) {
    case Verdict::speaks_plain: return by_plain_listener();
    case Verdict::speaks_framed: return {missing_hello_error()};
    case Verdict::denied:
        if (hello->speaks_tls) return denial(printable(hello->data));
        return denial("the listener is older than uvrdma 0.3, and cannot agree on a secret with this side: upgrade it");
    case Verdict::rejected: return {rejected_for(hello->data), hello->data};
    case Verdict::unable: return {.error = rejected_for(hello->data), .is_final = !hello->suggests_fallback};
    default: return {rejected_for(hello->data)};
    }
}

} // namespace uvrdma::detail
