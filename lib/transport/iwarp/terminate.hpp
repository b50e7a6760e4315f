#pragma once

#include "transport/responder.hpp"

#include <cstdint>
#include <string_view>

namespace uvrdma::detail::iwarp {

/// Why a stream is terminated: the layer, error type and error code as they stand on the wire
/// (RFC 5040 section 4.8, RFC 5041 section 7.2, RFC 5044 section 8, RFC 6581 section 8).
enum class Fault : std::uint16_t {
    // RDMAP
    local_failure = 0x0000,
    source_invalid_stag = 0x0100,
    source_bounds = 0x0101,
    access_rights = 0x0102,
    source_foreign_stag = 0x0103,
    source_wrap = 0x0104,
    cannot_invalidate = 0x0109,
    rdmap_version = 0x0205,
    unexpected_opcode = 0x0206,
    broken_stream = 0x0207,
    // DDP
    malformed_segment = 0x1000,
    invalid_stag = 0x1100,
    bounds = 0x1101,
    foreign_stag = 0x1102,
    wrap = 0x1103,
    tagged_version = 0x1104,
    invalid_queue = 0x1201,
    no_buffer = 0x1202,
    invalid_msn = 0x1203,
    invalid_offset = 0x1204,
    too_long = 0x1205,
    untagged_version = 0x1206,
    // MPA
    bad_crc = 0x2002,
    bad_mpa_reply = 0x2004,
    insufficient_ird = 0x2006,
    no_matching_ready_signal = 0x2007,
};

/// The peer broke the rules, and is to be told with a Terminate.
class Violation : public Error {
public:
    explicit Violation(Fault fault, std::string_view what_the_peer_did = {});
    Fault fault() const { return fault_; }

private:
    Fault fault_;
};

Fault fault_of(const Denied& denied);

/// The error for a Terminate that the peer sent.
Error terminated_by_peer(Fault fault);

} // namespace uvrdma::detail::iwarp
