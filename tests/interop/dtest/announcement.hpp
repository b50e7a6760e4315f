#pragma once

// Before any RDMA, dtest's server tells its client over TCP which address and which uDAPL provider to use.

#include <optional>
#include <string>

namespace dtest {

/// The 128 bytes that name `provider` at the IPv4 address `host`.
std::string make_announcement(const std::string& host, const std::string& provider);

/// What the server on `host` announces, or nothing if it does not listen yet.
std::optional<std::string> fetch_announcement(const std::string& host);

/// The server's side: a TCP socket that listens on `host`.
class Announcer {
public:
    explicit Announcer(const std::string& host);
    Announcer(const Announcer&) = delete;
    Announcer& operator=(const Announcer&) = delete;
    ~Announcer();

    /// Gives `announcement` to a client. Returns false if none is waiting.
    bool try_to_tell(const std::string& announcement) const;

private:
    int listener_;
};

} // namespace dtest
