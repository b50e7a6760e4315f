#include "base/errors.hpp"
#include "endpoint/connection.hpp"

#include <cassert>

namespace uvrdma {
namespace {

Access access_for(detail::Rights rights) {
    if (!rights.remote_write) return Access::read;
    return rights.remote_read ? Access::read_write : Access::write;
}

} // namespace

Region::Region() noexcept = default;
Region::Region(Region&& other) noexcept = default;
Region& Region::operator=(Region&& other) noexcept = default;
Region::~Region() = default;

RemoteKey Region::key(const Endpoint& peer) const {
    using namespace detail;
    KnownRange& range = Internals::checked(range_.get(), "Region");
    Connection& connection = Internals::connection(peer);
    assert(connection.is_on_thread() && "a Region belongs to its loop's thread");
    try {
        if (&connection.memory() != range.memory().get()) {
            throw Error(std::errc::invalid_argument, "the endpoint belongs to another session");
        }
        Link& link = connection.link();
        Registration& registration = range.open_to_peers(link.domain());
        registration.issue_to(link);
        return {registration.address, registration.rkey, range.bytes().size(), access_for(range.exposed_rights())};
    } catch (const Error& error) {
        throw in_context("key for " + peer.peer_address(), error);
    }
}

} // namespace uvrdma
