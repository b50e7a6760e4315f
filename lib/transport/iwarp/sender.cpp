#include "transport/iwarp/sender.hpp"

#include "base/crc32c.hpp"
#include "base/errors.hpp"

#include <algorithm>

namespace uvrdma::detail::iwarp {
namespace {

// To cut is to divide a message into segments. Cutting far ahead of the socket makes responses wait. Send calls of
// 1 MiB are also a quarter slower on some processors.
constexpr std::size_t max_segments_cut = 128;
constexpr std::size_t max_bytes_cut = 256 * kibibyte;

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

void check_source(const std::shared_ptr<const Exposure>& source) {
    if (source && source->revoked) throw Violation(Fault::source_invalid_stag);
}

} // namespace

void Sender::post_signal(WorkKind kind) {
    WorkPtr work = make_work(kind);
    work->owner = this;
    work->rkey = rkey_of_nothing;
    post(std::move(work));
}

void Sender::respond(const ReadRequest& request, KeyTable::Slice source) {
    Response& response = add_response();
    response.request = request;
    response.source = std::move(source);
}

void Sender::respond(const AtomicResponse& answer) {
    add_response().atomic = answer;
}

Sender::Response& Sender::add_response() {
    auto response = std::make_unique<Response>();
    Response& added = *response;
    responses_.push(std::move(response));
    ++responses_owed_;
    return added;
}

void Sender::finish_read() {
    --reads_outstanding_;
    complete(reads_.pop());
}

void Sender::complete(WorkPtr work) {
    if (work->owner != this) events_.on_complete(std::move(work));
}

void Sender::cut_segments() {
    while (segment_count_ < max_segments_cut && bytes_cut_ < max_bytes_cut) {
        // Responses and work take turns, a whole message each: siw cannot have a write and a response interleaved.
        if (offset_ == 0) {
            if (responses_.empty() && !can_start_work()) return;
            is_responding_ = !responses_.empty() && (!is_responding_ || !can_start_work());
        }
        if (is_responding_) {
            cut_response();
        } else {
            cut_work();
        }
    }
}

void Sender::cut_work() {
    switch (works_.front()->kind) {
    case WorkKind::read: cut_read_request(); break;
    case WorkKind::atomic: cut_atomic_request(); break;
    default: cut_send_or_write();
    }
}

void Sender::cut_send_or_write() {
    Work& work = *works_.front();
    if (work.kind == WorkKind::write && offset_ == 0) prefetch_if_short(work.body);
    SegmentHeader header = header_for(work, offset_, send_msn_);
    const std::size_t end = std::min(work.size(), offset_ + max_payload(settings.segment_size, header));
    header.last = end == work.size();
    const auto [head, body] = work.slice(offset_, end);
    Segment& segment = add_segment(header, head, body);
    offset_ = header.last ? 0 : end;
    if (!header.last) return;
    if (work.kind == WorkKind::send) ++send_msn_;
    segment.finished_work = works_.pop();
}

void Sender::cut_read_request() {
    const Work& work = *works_.front();
    std::array<std::byte, ReadRequest::encoded_size> request{};
    const ReadRequest fields{.sink_stag = settings.sink_stag,
                             .sink_offset = 0,
                             .size = static_cast<std::uint32_t>(work.body.size()),
                             .source_stag = work.rkey,
                             .source_offset = work.remote_address};
    fields.encode(request.data());
    add_request(Opcode::read_request, request);
}

void Sender::cut_atomic_request() {
    const Work& work = *works_.front();
    const auto& [value, expected] = work.operands();
    std::array<std::byte, AtomicRequest::encoded_size> request{};
    const AtomicRequest fields{.opcode = expected ? AtomicRequest::compare_swap : AtomicRequest::fetch_add,
                               .id = read_msn_,
                               .stag = work.rkey,
                               .offset = work.remote_address,
                               .value = value,
                               .value_mask = expected ? UINT64_MAX : 0,
                               .expected = expected.value_or(0)};
    fields.encode(request.data());
    add_request(Opcode::atomic_request, request);
}

void Sender::add_request(Opcode opcode, Bytes request) {
    add_segment({.opcode = opcode, .queue = read_queue, .msn = read_msn_++}, request, {});
    ++reads_outstanding_;
    reads_.push(works_.pop());
}

void Sender::cut_atomic_response() {
    std::array<std::byte, AtomicResponse::encoded_size> response{};
    responses_.pop()->atomic->encode(response.data());
    const SegmentHeader header{
        .opcode = Opcode::atomic_response, .queue = atomic_response_queue, .msn = atomic_response_msn_++};
    Segment& segment = add_segment(header, response, {});
    segment.ends_response = true;
}

void Sender::cut_response() {
    const Response& response = *responses_.front();
    if (response.atomic) {
        cut_atomic_response();
        return;
    }
    check_source(response.source.exposure);
    if (offset_ == 0) prefetch_if_short(response.source.bytes);
    SegmentHeader header{.tagged = true,
                         .opcode = Opcode::read_response,
                         .stag = response.request.sink_stag,
                         .offset = response.request.sink_offset + offset_};
    const Bytes body = slice_of(response.source.bytes, offset_, offset_ + max_payload(settings.segment_size, header));
    header.last = offset_ + body.size() == response.source.bytes.size();
    Segment& segment = add_segment(header, {}, body);
    const bool points_into_source = segment.parts[Segment::body_part].data() == body.data();
    if (points_into_source) segment.source = response.source.exposure;
    segment.ends_response = header.last;
    offset_ += body.size();
    if (header.last) {
        offset_ = 0;
        responses_.pop();
    }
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
        check_source(segment->source);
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
        if (segment->ends_response) --responses_owed_;
        if (segment->finished_work) complete(std::move(segment->finished_work));
    }
}

bool Sender::terminate(Fault fault, Bytes headers) {
    // Work is parked among the reads and not freed, because a half-sent segment may point into it.
    reads_.append(works_);
    responses_.clear();
    offset_ = 0;
    auto half_sent = sent_ > 0 ? segments_.pop() : nullptr;
    while (!segments_.empty()) {
        const auto segment = segments_.pop();
        if (segment->finished_work) reads_.push(std::move(segment->finished_work));
    }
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
