#include "transport/link.hpp"

#include "transport/fabric.hpp"

namespace uvrdma::detail {
namespace {

Error needs_new_link() {
    return {std::errc::not_supported, "this link cannot be encrypted"};
}

} // namespace

LinkPtr Link::ask_again(const LinkSettings& /*settings*/) {
    throw needs_new_link();
}

std::unique_ptr<Incoming> Link::hear_again() {
    throw needs_new_link();
}

} // namespace uvrdma::detail
