#pragma once

// Speaks the protocol of uDAPL's dtest, in either role. dtest checks only lengths, so this side checks the data.

#include <uvrdma/coro.hpp>

#include <string>

namespace dtest {

enum class Role { server, client };

constexpr std::uint16_t rdma_port = 45248;
/// The size of each write, read and ping. dtest must be given the same with -b.
constexpr std::size_t block_size = 4096;
constexpr int ping_count = 100;

/// What `role` must listen or connect with.
uvrdma::Options options_for(Role role);

/// One side of a run. A task throws an `Error` if dtest sends what it should not.
class Peer {
public:
    Peer(uvrdma::Session& session, const uvrdma::Endpoint& dtest, Role role);

    /// The first part: each side writes the other's memory, and then reads it.
    uvrdma::coro::Task<> write_and_read();
    /// The second part: messages to and fro, until the client disconnects. Nothing on the wire tells a client when
    /// dtest has posted its receives for this part, and on iWARP it is fatal to begin before that.
    uvrdma::coro::Task<> ping_pong();

private:
    uvrdma::coro::Task<> check_read(uvrdma::RemoteKey source);
    uvrdma::coro::Task<> check_ping(int round);

    uvrdma::coro::Endpoint dtest_;
    Role role_;
    std::string written_; ///< What this side writes to dtest.
    std::string sink_;    ///< What dtest writes to.
    std::string source_;  ///< What dtest reads.
    uvrdma::Region sink_region_;
    uvrdma::Region source_region_;
};

} // namespace dtest
