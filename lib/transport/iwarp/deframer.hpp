#pragma once

#include "transport/iwarp/placement.hpp"

namespace uvrdma::detail::iwarp {

/// The receiving half of MPA: finds the FPDUs in a byte stream, however it is split, and checks their CRCs.
/// It does no I/O, and throws what Placement does.
class Deframer {
public:
    explicit Deframer(Placement& placement) : placement_(placement) {}

    /// With CRCs, an FPDU is collected and checked before any of it is placed (RFC 5044 section 4.4).
    bool checks_crc = false;

    void feed(Bytes bytes);

    /// Returns where the next bytes of the stream belong, so that the socket can put them there. It may be empty.
    MutableBytes target() {
        placement_.check_target();
        if (!checks_crc) target_ = placement_.redirect(target_);
        return target_;
    }
    /// Notes that `size` bytes were put at the start of `target()`.
    void fill(std::size_t size);

    /// How much to read beyond `target()`, with room for `most`. The payloads of large segments are better read
    /// straight to their targets.
    std::size_t lookahead(std::size_t most) const { return bulk_segments_left_ > 0 ? bulk_lookahead : most; }
    bool is_between_fpdus() const { return !is_in_fpdu_ && collected_ == 0; }

    /// An FPDU is started once this much of it is there: its headers, and enough for `LinkEvents::direct_target`.
    static constexpr std::size_t start_size = 40;

private:
    // This is enough to see a segment's trailer, a small segment, and where the large one after it belongs.
    static constexpr std::size_t bulk_lookahead = 128;

    void collect_start(Bytes& bytes);
    void begin_fpdu(Bytes start, std::size_t size);
    void finish_fpdu();
    void place_whole(Bytes fpdu);
    void track_bulk_traffic(std::size_t size);

    Placement& placement_;
    std::array<std::byte, start_size> start_{};
    std::size_t collected_ = 0; ///< How much of `start_` is filled.
    MutableBytes target_;
    std::size_t trailer_left_ = 0; ///< The padding and CRC bytes that are still to be skipped.
    BlockPtr unchecked_;           ///< The FPDU that is being collected for its CRC check.
    std::uint8_t bulk_segments_left_ = 0;
    bool is_in_fpdu_ = false;
};

} // namespace uvrdma::detail::iwarp
