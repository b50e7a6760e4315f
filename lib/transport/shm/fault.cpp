#include "transport/shm/fault.hpp"

#include "base/errors.hpp"

#include <algorithm>

namespace uvrdma::detail::shm {
namespace {

/// The faults from 1 on.
constexpr std::array denials{Denial::wrong_key, Denial::no_right, Denial::wraps_around, Denial::out_of_bounds};
constexpr std::uint32_t broken_format = denials.size() + 1;

} // namespace

Violation::Violation(Denial denial)
    : Error(std::errc::permission_denied, std::string("the peer ") + describe(denial)),
      fault_(static_cast<std::uint32_t>(std::ranges::find(denials, denial) - denials.begin()) + 1) {}

Violation::Violation(std::string_view what_the_peer_did)
    : Error(protocol_error(what_the_peer_did)), fault_(broken_format) {}

Error ended_by_peer(std::uint32_t fault) {
    if (fault >= broken_format) return protocol_error("says that this side broke the rules of their shared memory");
    return {std::errc::permission_denied,
            std::string("the peer says that this side ") + describe(denials.at(fault - 1))};
}

} // namespace uvrdma::detail::shm
