#pragma once

// The MPA request and reply (RFC 5044 section 7.1), with the additions of RFC 6581.

#include "base/bytes.hpp"

#include <optional>
#include <string>

namespace uvrdma::detail::iwarp {

/// How many reads this side serves, and issues, at once.
constexpr std::uint16_t max_read_depth = 128;

constexpr std::size_t mpa_header_size = 20;
constexpr std::size_t max_mpa_private_data = 512;

/// The empty message with which the initiator says that the responder may speak (RFC 6581 section 9.2).
enum class ReadySignal : std::uint8_t { none, write, read, send };

struct MpaFrame {
    enum class Kind : std::uint8_t { request, reply };

    /// What RFC 6581 puts in front of the private data.
    struct Enhancement {
        std::uint16_t ird = 0; ///< How many reads the sender of the frame serves at once.
        std::uint16_t ord = 0; ///< How many it issues at once.
        bool peer_to_peer = false;
        bool ready_by_send = false;
        bool ready_by_write = false;
        bool ready_by_read = false;

        bool operator==(const Enhancement&) const = default;
    };

    Kind kind = Kind::request;
    std::uint8_t revision = 2;
    bool markers = false;
    bool crc = false;
    bool rejected = false;
    std::optional<Enhancement> enhancement{};
    std::string private_data{};

    bool operator==(const MpaFrame&) const = default;
};

std::string encode(const MpaFrame& frame);

/// Decodes the frame at the start of `bytes` and takes it off. Returns null while the frame is incomplete.
/// Throws an Error as soon as the bytes cannot become a frame of this kind.
std::optional<MpaFrame> take_mpa_frame(MpaFrame::Kind kind, Bytes& bytes);

/// What a request and its reply have settled, from one side's view.
struct Agreement {
    bool crc = false;
    std::uint16_t ird = max_read_depth;
    std::uint16_t ord = 1; ///< Without negotiation, one is all that can be assumed.
    ReadySignal ready = ReadySignal::none;
    bool is_negotiated = false; ///< Whether the two frames named the depths.
};

/// For a stream inside TLS. Nothing protects the MPA frames, so they settle nothing of it.
constexpr Agreement sealed_agreement{.ord = max_read_depth, .is_negotiated = true};

MpaFrame make_request(std::uint8_t revision, bool crc, bool peer_to_peer, Bytes private_data);
MpaFrame make_reply(const MpaFrame& request, bool crc, Bytes private_data);
Agreement responders_agreement(const MpaFrame& reply);
/// Throws a Violation if the reply asks for what this side cannot do.
Agreement initiators_agreement(const MpaFrame& request, const MpaFrame& reply);

} // namespace uvrdma::detail::iwarp
