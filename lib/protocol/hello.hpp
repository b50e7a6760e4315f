#pragma once

// The private data of the framed protocol. doc/protocol.md has the format.

#include "base/bytes.hpp"

#include <optional>
#include <string>

namespace uvrdma::detail::protocol {

/// InfiniBand carries 56 bytes in a request.
constexpr std::size_t max_private_data = 56;
constexpr std::size_t hello_size = 24;
constexpr std::size_t max_user_data = max_private_data - hello_size;
/// InfiniBand carries 148 bytes in a rejection.
constexpr std::size_t max_refusal_text = 148 - hello_size;

constexpr std::size_t min_frame_size = 256;
constexpr std::size_t min_receives = 2;
constexpr std::size_t min_window = 32 * kibibyte;

enum class Verdict : std::uint8_t {
    proceed = 0,
    rejected = 1,      ///< By the application, whose data follows.
    unable = 2,        ///< The listener lacks something, which the data names.
    speaks_framed = 3, ///< The request had no hello.
    speaks_plain = 4,  ///< The request had one.
    denied = 5,        ///< The two sides do not have the same secret. The data says more.
};

struct Hello {
    Verdict verdict = Verdict::proceed;
    bool lacks_device = false; ///< No RDMA device runs its side of the link.
    bool lacks_atomics = false;
    bool suggests_fallback = false; ///< With `unable`: the listener may serve the client on its fallback transport.
    bool refunds_credit = false;    ///< It answers a recall.
    bool offers_move = false;       ///< If both sides set it, they talk of shared memory before any frame.
    bool has_secret = false;        ///< The data is not the user's, but a part of a proof or of a move.
    bool wants_crc = false;         ///< It would have checksums, if the peer is a software transport too.
    bool declines_crc = false;      ///< Its user has turned them off.
    bool speaks_tls = false;        ///< It proves a secret with TLS, if it has one.
    bool is_second_request = false; ///< The secret has been proven on an earlier link.
    bool offers_adapter = false;    ///< If both sides set it, they talk of a move to an adapter before any frame.
    bool is_invited = false;        ///< Its link is the new one of such a move.
    std::uint16_t receives = 0;     ///< Not counting the reserved ones.
    std::uint16_t frame_size = 0;
    std::uint32_t window = 0; ///< In bytes, a multiple of 1024.
    std::uint64_t max_message_size = 0;
    std::string data{};

    bool operator==(const Hello&) const = default;
};

std::string encode(const Hello& hello);

/// Null unless `bytes` begin with a well-formed hello.
std::optional<Hello> decode_hello(Bytes bytes);
/// That hello as it was sent. `decode_hello` must have taken `bytes`.
Bytes without_padding(Bytes bytes);

} // namespace uvrdma::detail::protocol
