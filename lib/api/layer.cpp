#include "base/uncached_copy.hpp"
#include "endpoint/connection.hpp"
#include "group/group_member.hpp"

namespace uvrdma::layering {

using detail::Connection;
using detail::Internals;

Layer::~Layer() = default;

void LayerAccess::attach(const Endpoint& endpoint, std::shared_ptr<Layer> layer) {
    Connection& connection = Internals::connection(endpoint);
    connection.layer().attach(std::move(layer), connection.weak_from_this());
}

void LayerAccess::admit_all(const Endpoint& endpoint) {
    Internals::connection(endpoint).user_calls().limits().admit_all();
}

void LayerAccess::admit_all(const Group& group) {
    Internals::member(group).user_calls().limits().admit_all();
}

void copy_past_caches(std::byte* target, std::span<const std::byte> source) {
    detail::copy_past_caches(target, source);
}

} // namespace uvrdma::layering
