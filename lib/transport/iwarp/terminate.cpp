#include "transport/iwarp/terminate.hpp"

#include <array>
#include <cstdio>
#include <string>

namespace uvrdma::detail::iwarp {
namespace {

/// Says what the side at fault did.
const char* describe(Fault fault) {
    switch (fault) {
    case Fault::source_invalid_stag:
    case Fault::invalid_stag: return describe(Denial::wrong_key);
    case Fault::source_foreign_stag:
    case Fault::foreign_stag: return "used another session's key";
    case Fault::source_bounds:
    case Fault::bounds: return describe(Denial::out_of_bounds);
    case Fault::source_wrap:
    case Fault::wrap: return describe(Denial::wraps_around);
    case Fault::access_rights: return describe(Denial::no_right);
    case Fault::cannot_invalidate: return describe(Denial::shared_key);
    case Fault::rdmap_version: return "used an unknown RDMAP version";
    case Fault::tagged_version:
    case Fault::untagged_version: return "used an unknown DDP version";
    case Fault::unexpected_opcode: return "sent an unexpected RDMAP opcode";
    case Fault::malformed_segment: return "sent a malformed segment";
    case Fault::invalid_queue: return "used the wrong DDP queue";
    case Fault::no_buffer: return "sent more messages or reads than there was room for";
    case Fault::invalid_msn: return "sent a message out of sequence";
    case Fault::invalid_offset: return "sent a segment out of sequence";
    case Fault::too_long: return "sent a message longer than the posted receive (receive_size)";
    case Fault::bad_crc: return "sent a segment with a bad CRC";
    case Fault::bad_mpa_reply: return "sent a bad MPA reply";
    case Fault::insufficient_ird: return "wanted more outstanding reads than were offered";
    case Fault::no_matching_ready_signal: return "chose no usable ready-to-receive signal";
    default: return "met a fault";
    }
}

std::errc cause_of(Fault fault) {
    if (fault == Fault::too_long) return std::errc::message_size;
    // RDMAP's remote protection errors and DDP's tagged buffer errors have the same error type.
    constexpr unsigned error_type_mask = 0x0f00;
    constexpr unsigned protection_error_type = 0x0100;
    const unsigned error_type = static_cast<unsigned>(fault) & error_type_mask;
    const bool is_protection = error_type == protection_error_type && fault != Fault::tagged_version;
    return is_protection ? std::errc::permission_denied : std::errc::protocol_error;
}

} // namespace

Violation::Violation(Fault fault, std::string_view what_the_peer_did)
    : Error(cause_of(fault),
            "the peer " + std::string(what_the_peer_did.empty() ? describe(fault) : what_the_peer_did)),
      fault_(fault) {}

Fault fault_of(const Denied& denied) {
    // DDP reports on the target of a write, and RDMAP on every other use of a key.
    const bool is_write = denied.request == WorkKind::write;
    switch (denied.denial) {
    case Denial::wrong_key: return is_write ? Fault::invalid_stag : Fault::source_invalid_stag;
    case Denial::no_right: return Fault::access_rights;
    case Denial::wraps_around: return is_write ? Fault::wrap : Fault::source_wrap;
    case Denial::out_of_bounds: return is_write ? Fault::bounds : Fault::source_bounds;
    case Denial::shared_key: return Fault::cannot_invalidate;
    case Denial::misaligned: return Fault::broken_stream;
    default: return Fault::no_buffer;
    }
}

Error terminated_by_peer(Fault fault) {
    std::array<char, 8> number{};
    static_cast<void>(std::snprintf(number.data(), number.size(), "0x%04x", static_cast<unsigned>(fault)));
    return {cause_of(fault), "the peer says that this side " + std::string(describe(fault)) + " (iWARP Terminate " +
                                 number.data() + ")"};
}

} // namespace uvrdma::detail::iwarp
