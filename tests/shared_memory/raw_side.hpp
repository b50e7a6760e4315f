#pragma once

// One side of a move to shared memory, written from doc/protocol.md and sharing no code with the library.

#include "shared_memory/local_rig.hpp"
#include "support/raw_peer.hpp"

namespace test {

constexpr std::size_t rings_size = 2 * MiB;

/// A hello that offers the move.
std::string offering_hello();

/// Owns a descriptor.
class File {
public:
    explicit File(int number = -1) : number_(number) {}
    File(File&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    File& operator=(File&& other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~File();

    int get() const { return number_; }

private:
    int number_;
};

File listen_locally(const std::string& id);
File connect_locally(const std::string& id);
void put_packet(const File& socket, const std::string& bytes, const std::vector<int>& files = {});

struct Packet {
    std::string bytes; ///< Empty if the peer has hung up.
    File file;
};

/// Waiting runs the rig's loop.
Packet take_packet(Rig& rig, const File& socket);

/// The TCP connection, on which the two sides talk of the move.
class RawTalk : public RawPeer {
public:
    using RawPeer::RawPeer;

    void say(char type, const std::string& body = {}) {
        put_segment(wire::untagged({.msn = ++messages_}, type + body));
    }
    /// Checks the type, and returns the body.
    std::string hear(char type);

private:
    std::uint32_t messages_ = 0;
};

} // namespace test
