#pragma once

#include "base/block.hpp"
#include "transport/iwarp/atomic.hpp"
#include "transport/iwarp/segment.hpp"
#include "transport/iwarp/terminate.hpp"

namespace uvrdma::detail::iwarp {

/// Turns a responder's work and answers into the bytes of FPDUs. It does no I/O, and copies only what is small.
class Sender {
public:
    struct Settings {
        bool crc = false;
        std::size_t segment_size = max_segment_size;
        std::uint32_t sink_stag = 1; ///< The responses to our reads come under it, each from offset 0.
    };

    explicit Sender(Responder& responder) : responder_(responder) {}

    Settings settings;

    /// An atomic's identifier is the sequence number of its request.
    std::uint32_t oldest_read_id() const { return static_cast<std::uint32_t>(responder_.finished_reads() + 1); }

    /// Whether `gather` would give anything.
    bool has_output() const { return !segments_.empty() || responder_.has_output(); }
    /// Whether every send and write is out.
    bool is_drained() const { return segments_.empty() && responder_.is_drained(); }

    /// Whether a send of `size` bytes may skip the queues, as one FPDU whose payload is at `lone_payload_offset`.
    bool can_send_alone(std::size_t size) const {
        return is_drained() && untagged_header_size + size <= std::min(settings.segment_size, max_lone_segment);
    }
    static constexpr std::size_t lone_payload_offset = length_size + untagged_header_size;
    /// Writes the rest of that FPDU around its payload, and returns all of it.
    Bytes frame_lone_send(std::byte* fpdu, std::size_t size);
    /// Queues a copy of that FPDU, of which the socket has taken only `sent` bytes.
    void keep_unsent(Bytes fpdu, std::size_t sent);

    /// With room for only so many parts, `gather` gives one FPDU at a time.
    static constexpr std::size_t parts_per_fpdu = 4;
    /// Puts the next bytes of the stream in `parts`, and returns how many of them it used.
    /// Throws Denied if a region is revoked while a peer reads it.
    std::size_t gather(std::span<Bytes> parts);
    /// Notes that `size` of the gathered bytes have been sent.
    void consume(std::size_t size);

    /// Replaces all output by a Terminate that quotes `headers`: the start of an FPDU, then its read request
    /// if it was one. Returns false if an FPDU is half sent and cannot be finished.
    bool terminate(Fault fault, Bytes headers);

private:
    static constexpr std::size_t max_lone_segment = 256;

    /// One FPDU. A small one is all in `start`.
    struct Segment : Pooled {
        static constexpr std::size_t body_part = 2;

        Segment* next = nullptr;
        std::size_t size = 0;
        std::array<Bytes, parts_per_fpdu> parts; ///< The start, the head, the body and the trailer.
        WorkPtr finished_work;                   ///< It completes once this segment is sent.
        std::shared_ptr<const Exposure> source;  ///< The exposed memory that the body points into, if any.
        BlockPtr snapshot;                       ///< The copy of the body that the CRC was taken of.
        std::array<std::byte, 8> trailer;        ///< The padding and the CRC field.
        std::array<std::byte, 320> start;        ///< The length, the header, and any payload that fits.
    };

    void cut_segments();
    void cut_work(Work& work);
    void cut_send_or_write(Work& work);
    void cut_read_request(const Work& work);
    void cut_atomic_request(const Work& work);
    void add_request(Opcode opcode, Bytes request);
    void cut_atomic_response(const Responder::Answer& answer);
    void cut_read_response(const Responder::Answer& answer);
    Segment& add_segment(const SegmentHeader& header, Bytes head, Bytes body);

    Responder& responder_;
    Fifo<Segment> segments_;
    Fifo<Segment> dropped_; ///< A half-sent segment may point into their work.
    std::size_t segment_count_ = 0;
    std::size_t bytes_cut_ = 0;
    std::size_t sent_ = 0; ///< How much of the first segment has been sent.
    std::uint32_t send_msn_ = 1;
    std::uint32_t read_msn_ = 1;
    std::uint32_t atomic_response_msn_ = 1;
};

} // namespace uvrdma::detail::iwarp
