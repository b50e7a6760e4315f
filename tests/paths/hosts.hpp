#pragma once

// The tests in this folder have two hosts, a management network between them, and two more links with adapters.
// This process is on the near host. Each test changes the network for good, so it needs a process of its own.

#include "support/own_process.hpp"
#include "support/process.hpp"
#include "support/rig.hpp"

namespace test {

/// A network namespace, which ends with this.
class OtherHost {
public:
    OtherHost();
    std::string id() const { return std::to_string(holder_.id()); }
    /// The start of a command that runs there.
    std::vector<std::string> prefix() const { return {"nsenter", "--net=/proc/" + id() + "/ns/net"}; }
    void run(const std::string& script) const;

private:
    Child holder_{{"unshare", "--net", "sleep", "infinity"}};
};

/// Link N has the interfaces nearN and farN, with the addresses 10.1N.0.1 and 10.1N.0.2. Link 0 has no adapters.
class Hosts {
public:
    static constexpr const char* managed_server = "10.10.0.2:7471";

    /// `driver` is siw, rxe or none. rxe works only in the first namespace, so with it the hosts are one, whose routes
    /// make its packets cross the links.
    explicit Hosts(std::string driver);

    /// Makes a link that leads to `host` in place of the far host. That keeps its own address, which leads nowhere.
    void swap_far_end(int link, const OtherHost& host) const;
    /// From now on the link drops every packet, and no error comes back.
    void cut(int link) const { change_queues(link, "replace", "blackhole"); }
    void mend(int link) const { change_queues(link, "delete", ""); }
    /// Returns once it listens.
    std::unique_ptr<Child> start_server(Rig& rig, const std::vector<std::string>& arguments = {":7471"}) const;
    static std::unique_ptr<Child> start_server(Rig& rig, std::vector<std::string> prefix,
                                               const std::vector<std::string>& arguments);

private:
    void add_link(int link, const OtherHost* host) const;
    void change_queues(int link, const std::string& verb, const std::string& kind) const;
    std::string add_adapter(const std::string& interface, const std::string& owner) const;

    std::string driver_;
    std::optional<OtherHost> far_;
};

/// The number of the link that an endpoint's adapter is on, or 0 if it is on TCP.
int link_of(const Endpoint& endpoint);

/// What far_server greets a client with.
struct Greeting {
    /// `messages` must be the first two.
    explicit Greeting(const std::vector<std::string>& messages);

    RemoteKey key;
    std::string session;
    std::uint64_t last_number = 0;
};

/// A client that is free to choose, and knows only the management address.
struct ManagedRig : Rig {
    explicit ManagedRig(const SessionOptions& options = {}) : Rig(options) { client_options = {}; }

    Side& call(const std::string& address = Hosts::managed_server);
    /// Checks that the key of the greeting works, for a write and for a read.
    Greeting check_key(Side& client);
};

} // namespace test
