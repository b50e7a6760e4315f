#pragma once

#include "support/raw_peer.hpp"

namespace test {

inline std::string record(unsigned type, const std::string& body) {
    return wire::number(type, 1) + wire::number(body.size(), 3) + body;
}

/// A server, and a client of the framed protocol that is written from doc/protocol.md.
struct FramedRig : Rig {
    /// `features` are those of the client's hello, in hex. By default it answers a recall, so its window may grow.
    explicit FramedRig(const std::string& features = "0008") : client(*this, listen_with_a_limit()) {
        const std::string own_hello = "75767264 01 18 00 00 " + features + " 0008 1000 0020 0000000000100000";
        client.put(wire::mpa_request(0, 1, from_hex(own_hello)));
        hello = client.take_mpa_frame().substr(20);
        put_frame("");
        CHECK(take_frame() == from_hex("0000 0001 00000000"));
        run_until([&] { return !accepted.empty(); });
    }

    std::uint16_t listen_with_a_limit() {
        server_options.max_message_size = MiB;
        return listen().port();
    }

    void put_frame(const std::string& records, const std::string& header = wire::number(0, 8)) {
        client.put_segment(wire::untagged({.msn = ++frames}, header + records));
    }
    std::string take_frame() { return client.take_segment().substr(18); }
    Side& server() { return accepted.front(); }

    RawPeer client;
    std::string hello;
    std::uint32_t frames = 0;
};

} // namespace test
