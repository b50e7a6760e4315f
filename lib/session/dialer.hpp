#pragma once

#include "session/options_check.hpp"
#include "session/session_core.hpp"

namespace uvrdma::detail {

/// What lies behind an Attempt.
class Dialer {
public:
    /// In a forked child, it waits until the session is taken over.
    virtual void cancel_when_owned() = 0;

protected:
    ~Dialer() = default;
};

/// The arguments of a connect, as far as they can be checked without the network.
struct Destination {
    /// Throws an Error for the first that is bad.
    Destination(SessionCore& session, std::string_view address, const Options& given) {
        session.members().require_open_session();
        options = checked(given);
        if (session.secret()) Secret::check(given);
        name = parse_address(address);
        require_argument(!name.host.empty(), "bad address: the host is missing; write host:port");
        require_argument(name.port != 0, "bad address: nothing listens on port 0");
        if (!given.source_address.empty()) source = Address::parse_source(given.source_address).unmapped();
    }

    std::shared_ptr<const Options> options;
    HostAndPort name;
    std::optional<Address> source;
};

} // namespace uvrdma::detail
