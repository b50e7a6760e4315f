#pragma once

#include "base/bytes.hpp"
#include "loop/socket_descriptor.hpp"

#include <optional>

namespace uvrdma::detail::shm {

/// A Unix socket for packets, in the abstract namespace, so that it leaves no file. No call blocks or raises a
/// signal. Those that fail throw an Error.
class LocalSocket {
public:
    struct Packet {
        std::string bytes; ///< Empty once the peer has hung up.
        Descriptor file;
    };

    LocalSocket() = default;
    /// The name on the host is `id` in hexadecimal, behind a fixed prefix.
    static LocalSocket listen(Bytes id);
    static LocalSocket connect(Bytes id);

    int descriptor() const { return descriptor_.get(); }

    /// The next caller, if there is one.
    std::optional<LocalSocket> accept();
    /// `file` may be empty. If the peer has hung up, the next receive says so, as if it had hung up a moment later.
    void send(Bytes bytes, const Descriptor& file = {});
    /// The next packet, if there is one. It drops any files, and so suits a peer that must not send one.
    std::optional<std::string> receive();
    /// The same for a packet that may have one file.
    std::optional<Packet> receive_with_file();

    /// Makes the peer's socket readable. Returns 0, or an errno value if the peer may sleep on.
    int ring_bell() noexcept;
    /// Takes one such signal, if one is there. False once the peer has hung up.
    bool answer_bell() noexcept;

private:
    explicit LocalSocket(SocketDescriptor descriptor) : descriptor_(std::move(descriptor)) {}
    static LocalSocket open();

    SocketDescriptor descriptor_;
};

} // namespace uvrdma::detail::shm
