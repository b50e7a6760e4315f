#pragma once

#include "base/bytes.hpp"
#include "net/interfaces.hpp"

#include <uvrdma/error.hpp>
#include <uvrdma/options.hpp>

namespace uvrdma::detail {

struct GroupSettings {
    const GroupOptions& options;
    Address group;
    NetworkInterface outgoing_interface;
};

/// What a group link tells its owner. A handler only takes notes: it neither calls the link nor destroys it.
class GroupEvents {
public:
    virtual void on_joined() = 0;
    /// `message` is valid during the call.
    virtual void on_datagram(Bytes message, std::string sender) = 0;
    /// `try_send` or `is_drained` may now be true.
    virtual void on_progress() = 0;
    virtual void on_end(const Error& error) = 0;

protected:
    ~GroupEvents() = default;
};

/// The membership of one multicast group, until it is destroyed.
class GroupLink {
public:
    virtual ~GroupLink() = default;

    virtual std::size_t max_size() const = 0;
    /// Sends a copy, or returns false if there is no room now. Only after `on_joined`. Throws an Error.
    virtual bool try_send(Bytes message) = 0;
    /// Whether destroying it would lose no message.
    virtual bool is_drained() const = 0;
};

} // namespace uvrdma::detail
