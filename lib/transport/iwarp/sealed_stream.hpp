#pragma once

#include "base/tls.hpp"
#include "transport/iwarp/deframer.hpp"
#include "transport/iwarp/socket.hpp"

namespace uvrdma::detail::iwarp {

/// Puts a link's stream into TLS records, and takes the peer's out of them.
class SealedStream {
public:
    /// All links of a session can share `records`, which is in use only during a call.
    SealedStream(std::shared_ptr<Tls> tls, std::string& records) : tls_(std::move(tls)), records_(records) {}

    /// Works as `Socket::send` does, but after -EAGAIN the next call must begin with the same bytes. They count as sent
    /// only once the socket has all of their records.
    std::ptrdiff_t send(Socket& socket, std::span<const Bytes> parts);
    bool has_unsent() const { return !unsent_.empty(); }

    /// Takes all of `input`, which comes from the socket. Throws an Error for a bad record.
    void feed(Bytes input, Deframer& deframer);

private:
    std::size_t seal(std::span<const Bytes> parts);
    std::ptrdiff_t send_rest(Socket& socket);

    std::shared_ptr<Tls> tls_;
    std::string& records_;
    std::string unsent_;          ///< Records for which the socket had no room.
    std::size_t sent_since_ = 0;  ///< How much of them it has taken since.
    std::size_t sealed_size_ = 0; ///< Of the bytes that the last call has sealed.
};

} // namespace uvrdma::detail::iwarp
