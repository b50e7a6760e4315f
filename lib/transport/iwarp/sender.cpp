#include "transport/iwarp/sender.hpp"

#include "base/crc32c.hpp"
#include "base/errors.hpp"

#include <algorithm>

namespace uvrdma::detail::iwarp {
namespace {

// To cut is to divide a message into segments. Cutting far ahead of the socket makes responses wait. Send calls of
// 1 MiB are also a quarter slower on some processors.
constexpr std::size_t max_segments_cut = 128;
constexpr std::size_t max_bytes_cut = 512 * kibibyte;
// With CRCs, what is cut is a copy, which should still be in the processor's cache when it is sent.
constexpr std::size_t max_bytes_copied = 256 * kibibyte;

constexpr std::size_t max_prefetched_size = 16 * kibibyte;
constexpr std::size_t cache_line_size = 64;

constexpr std::size_t terminate_control_size = 4;
constexpr std::uint16_t quotes_length_and_header = 0xc000;
constexpr std::uint16_t quotes_read_request = 0x2000;

std::size_t max_payload(std::size_t segment_size, const SegmentHeader& header) {
    return round_down_to_words(segment_size - header.size());
}

/// Returns the header for the part of a send or a write that begins at `offset`.
SegmentHeader header_for(const Work& work, std::size_t offset, std::uint32_t send_msn) {
    if (work.kind == WorkKind::send) return {.offset = offset, .msn = send_msn};
    return {.tagged = true, .opcode = Opcode::write, .stag = work.rkey, .offset = work.remote_address + offset};
}

/// Short writes and reads often come from scattered memory. Each ends before the processor has learnt to fetch ahead,
/// so the kernel's copy would wait for memory again and again.
void prefetch_if_short(Bytes transfer) {
    if (transfer.size() > max_prefetched_size) return;
    constexpr int for_reading = 0;
    constexpr int into_second_level = 2;
    for (std::size_t offset = 0; offset < transfer.size(); offset += cache_line_size) {
        __builtin_prefetch(transfer.data() + offset, for_reading, into_second_level);
    }
}

} // namespace

void Sender::cut_segments() {
    const std::size_t max_bytes = settings.crc ? max_bytes_copied : max_bytes_cut;
    while (responder_.has_output() && segment_count_ < max_segments_cut && bytes_cut_ < max_bytes) {
        const Responder::Answer* answer = responder_.next_answer();
        if (!answer) {
            cut_work(responder_.next_work());
        } else if (answer->old_value) {
            cut_atomic_response(*answer);
        } else {
            cut_read_response(*answer);
        }
    }
}

void Sender::cut_work(Work& work) {
    switch (work.kind) {
    case WorkKind::read: cut_read_request(work); break;
    case WorkKind::atomic: cut_atomic_request(work); break;
    default: cut_send_or_write(work);
    }
}

void Sender::cut_send_or_write(Work& work) {
    const std::size_t offset = responder_.offset();
    if (work.kind == WorkKind::write && offset == 0) prefetch_if_short(work.body);
    SegmentHeader header = header_for(work, offset, send_msn_);
    const std::size_t end = std::min(work.size(), offset + max_payload(settings.segment_size, header));
    header.last = end == work.size();
    const auto [head, body] = work.slice(offset, end);
    Segment& segment = add_segment(header, head, body);
    if (header.last && work.kind == WorkKind::send) ++send_msn_;
    segment.finished_work = responder_.advance_work(end - offset);
}

void Sender::cut_read_request(const Work& work) {
    std::array<std::byte, ReadRequest::encoded_size> request{};
    const ReadRequest fields{.sink_stag = settings.sink_stag,
                             .sink_offset = 0,
                             .size = static_cast<std::uint32_t>(work.body.size()),
                             .source_stag = work.rkey,
                             .source_offset = work.remote_address};
    fields.encode(request.data());
    add_request(Opcode::read_request, request);
}

void Sender::cut_atomic_request(const Work& work) {
    std::array<std::byte, AtomicRequest::encoded_size> request{};
    AtomicRequest{read_msn_, work.rkey, work.remote_address, {work.operands()}}.encode(request.data());
    add_request(Opcode::atomic_request, request);
}

void Sender::add_request(Opcode opcode, Bytes request) {
    add_segment({.opcode = opcode, .queue = read_queue, .msn = read_msn_++}, request, {});
    responder_.await_answer();
}

void Sender::cut_atomic_response(const Responder::Answer& answer) {
    std::array<std::byte, AtomicResponse::encoded_size> response{};
    AtomicResponse{answer.to.tag, *answer.old_value}.encode(response.data());
    const SegmentHeader header{
        .opcode = Opcode::atomic_response, .queue = atomic_response_queue, .msn = atomic_response_msn_++};
    add_segment(header, response, {});
    responder_.advance_answer(answer.source.bytes.size());
}

void Sender::cut_read_response(const Responder::Answer& answer) {
    const std::size_t offset = responder_.offset();
    const Bytes source = answer.source.bytes;
    if (offset == 0) prefetch_if_short(source);
    SegmentHeader header{
        .tagged = true, .opcode = Opcode::read_response, .stag = answer.to.tag, .offset = answer.to.offset + offset};
    const Bytes body = slice_of(source, offset, offset + max_payload(settings.segment_size, header));
    header.last = offset + body.size() == source.size();
    Segment& segment = add_segment(header, {}, body);
    const bool points_into_source = segment.parts[Segment::body_part].data() == body.data();
    if (points_into_source) segment.source = answer.source.exposure;
    responder_.advance_answer(body.size());
}

Sender::Segment& Sender::add_segment(const SegmentHeader& header, Bytes head, Bytes body) {
    auto segment = std::make_unique_for_overwrite<Segment>();
    const std::size_t length = header.size() + head.size() + body.size();
    const std::size_t padding = padding_after(length);
    segment->size = fpdu_size(length);

    std::byte* const start = segment->start.data();
    store<std::uint16_t>(start, static_cast<std::uint16_t>(length));
    header.encode(start + length_size);
    std::size_t used = length_size + header.size();
    const auto copy_if_small = [&](Bytes& part) {
        if (used + part.size() + segment->trailer.size() > segment->start.size()) return false;
        copy_bytes(start + used, part);
        used += part.size();
        part = {};
        return true;
    };
    const bool is_small = copy_if_small(head) && copy_if_small(body);
    if (settings.crc && !body.empty()) {
        // Exposed memory may change before the socket takes it, and the CRC must still hold.
        segment->snapshot = copy_to_block(body);
        if (!segment->snapshot) throw std::bad_alloc();
        body = segment->snapshot->bytes();
    }

    std::byte* const trailer = is_small ? start + used : segment->trailer.data();
    std::memset(trailer, 0, segment->trailer.size());
    if (settings.crc) {
        Crc32c crc;
        crc.add({start, used}).add(head).add(body).add({trailer, padding});
        copy_bytes(trailer + padding, crc.field());
    }
    if (is_small) {
        segment->parts[0] = {start, segment->size};
    } else {
        segment->parts = {Bytes(start, used), head, body, Bytes(trailer, padding + crc_size)};
    }

    ++segment_count_;
    bytes_cut_ += segment->size;
    Segment& added = *segment;
    segments_.push(std::move(segment));
    return added;
}

Bytes Sender::frame_lone_send(std::byte* fpdu, std::size_t size) {
    const std::size_t length = untagged_header_size + size;
    const std::size_t covered = fpdu_size(length) - crc_size;
    store<std::uint16_t>(fpdu, static_cast<std::uint16_t>(length));
    SegmentHeader{.msn = send_msn_++}.encode(fpdu + length_size);
    store<std::uint64_t>(fpdu + lone_payload_offset + size, 0); // this clears the padding and the CRC field
    if (settings.crc) copy_bytes(fpdu + covered, Crc32c().add({fpdu, covered}).field());
    return {fpdu, covered + crc_size};
}

void Sender::keep_unsent(Bytes fpdu, std::size_t sent) {
    auto segment = std::make_unique_for_overwrite<Segment>();
    static_assert(fpdu_size(max_lone_segment) <= sizeof segment->start);
    copy_bytes(segment->start.data(), fpdu);
    segment->size = fpdu.size();
    segment->parts[0] = Bytes(segment->start).first(fpdu.size());
    segments_.push(std::move(segment));
    segment_count_ = 1;
    bytes_cut_ = fpdu.size();
    sent_ = sent;
}

std::size_t Sender::gather(std::span<Bytes> parts) {
    cut_segments();
    std::size_t count = 0;
    std::size_t skip = sent_;
    for (const Segment* segment = segments_.front(); segment; segment = segment->next) {
        if (count + segment->parts.size() > parts.size()) break;
        check_not_revoked(segment->source, WorkKind::read);
        for (const Bytes part : segment->parts) {
            const std::size_t skipped = std::min(skip, part.size());
            skip -= skipped;
            if (skipped == part.size()) continue;
            parts[count] = part.subspan(skipped);
            ++count;
        }
    }
    return count;
}

void Sender::consume(std::size_t size) {
    sent_ += size;
    while (!segments_.empty() && sent_ >= segments_.front()->size) {
        const auto segment = segments_.pop();
        sent_ -= segment->size;
        bytes_cut_ -= segment->size;
        --segment_count_;
        if (segment->finished_work) responder_.complete(std::move(segment->finished_work));
    }
}

bool Sender::terminate(Fault fault, Bytes headers) {
    responder_.drop_output();
    auto half_sent = sent_ > 0 ? segments_.pop() : nullptr;
    dropped_.append(segments_);
    if (half_sent) {
        if (half_sent->source && half_sent->source->revoked) return false;
        segments_.push(std::move(half_sent));
    }

    std::array<std::byte, terminate_control_size> control{};
    store<std::uint16_t>(control.data(), static_cast<std::uint16_t>(fault));
    if (!headers.empty()) {
        const bool has_request = headers.size() > length_size + untagged_header_size;
        store<std::uint16_t>(control.data() + 2, quotes_length_and_header | (has_request ? quotes_read_request : 0));
    }
    add_segment({.opcode = Opcode::terminate, .queue = terminate_queue, .msn = 1}, control, headers);
    return true;
}

} // namespace uvrdma::detail::iwarp
