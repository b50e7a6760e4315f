#include "base/errors.hpp"
#include "session/acceptor.hpp"

#include <cassert>

namespace uvrdma {
namespace {

using namespace detail;

Access access_for(Rights rights) {
    if (!rights.remote_write) return Access::read;
    return rights.remote_read ? Access::read_write : Access::write;
}

void require_same_session(const KnownRange& range, const KnownMemory& memory, const char* peer) {
    if (&memory == range.memory().get()) return;
    throw Error(std::errc::invalid_argument, std::string("the ") + peer + " belongs to another session");
}

RemoteKey issue_key(KnownRange& range, const KeyHolder& holder) {
    Registration& registration = range.open_to_peers(holder.domain);
    registration.issue_to(holder.serial);
    return {registration.address, registration.rkey, range.bytes().size(), access_for(range.exposed_rights())};
}

} // namespace

Region::Region() noexcept = default;
Region::Region(Region&& other) noexcept = default;
Region& Region::operator=(Region&& other) noexcept = default;
Region::~Region() = default;

RemoteKey Region::key(const Endpoint& peer) const& {
    KnownRange& range = Internals::checked(range_.get(), "Region");
    Connection& connection = Internals::connection(peer);
    assert(connection.loop().is_on_thread() && "a Region belongs to its loop's thread");
    try {
        connection.loop().require_usable();
        require_same_session(range, connection.memory(), "endpoint");
        Link& link = connection.link();
        return issue_key(range, {link.domain(), link.facts().serial});
    } catch (const Error& error) {
        throw in_context("key for " + peer.peer_address(), error);
    }
}

RemoteKey Region::key(const Request& client) const& {
    KnownRange& range = Internals::checked(range_.get(), "Region");
    Applicant& applicant = Internals::applicant(client);
    try {
        if (!applicant.arrival) throw too_late_for_client();
        Acceptor& acceptor = *applicant.acceptor;
        assert(acceptor.is_on_thread() && "a Region belongs to its loop's thread");
        acceptor.loop().require_usable();
        require_same_session(range, acceptor.memory(), "request");
        return issue_key(range, acceptor.keep_for_keys(applicant));
    } catch (const Error& error) {
        throw in_context("key for " + client.peer_address(), error);
    }
}

RemoteKey Region::key(const KeySource& listener) const& {
    KnownRange& range = Internals::checked(range_.get(), "Region");
    const std::shared_ptr<Handshake> handshake = Internals::handshake(listener);
    if (!handshake) throw Error(Errc::closed, "key: the connect has ended");
    const SessionCore& session = handshake->session();
    try {
        session.loop()->require_usable();
        require_same_session(range, *session.memory(), "connect");
        return issue_key(range, handshake->key_holder());
    } catch (const Error& error) {
        throw in_context("key for " + handshake->description().link.peer.to_string(), error);
    }
}

} // namespace uvrdma
