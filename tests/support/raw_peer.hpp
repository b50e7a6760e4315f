#pragma once

#include "support/rig.hpp"
#include "support/wire.hpp"

namespace test {

/// A bare TCP socket on loopback, with which a test plays the peer byte by byte. Waiting runs the rig's loop.
class RawPeer {
public:
    /// Connects to `port`, or with 0 listens.
    RawPeer(Rig& rig, std::uint16_t port);
    RawPeer(const RawPeer&) = delete;
    RawPeer& operator=(const RawPeer&) = delete;
    ~RawPeer();

    /// Where it listens.
    std::string address() const;
    /// The port that it has connected from.
    std::uint16_t local_port() const;
    /// Takes the next caller, in place of the last.
    void accept();
    void hang_up();
    /// Hangs up with a TCP reset.
    void reset();

    void put(const std::string& bytes);
    void put_segment(const std::string& segment) { put(wire::fpdu(segment, crc)); }

    /// Less than `size` only at the end of the stream.
    std::string take(std::size_t size);
    std::string take_rest() { return take(SIZE_MAX); }
    std::string take_mpa_frame();
    /// Checks its CRC.
    std::string take_segment();
    /// Skips to the Terminate, which must be last, and gives its layer, type and code.
    std::uint64_t take_terminate();

    bool crc = false;

private:
    Rig& rig_;
    int listener_ = -1;
    int socket_ = -1;
};

} // namespace test
