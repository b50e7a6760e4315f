#include "transport/iwarp/placement.hpp"

#include "base/errors.hpp"

#include <algorithm>

namespace uvrdma::detail::iwarp {
namespace {

// A Terminate holds a control word, a quoted length and quoted headers. This leaves room for those of later RFCs.
constexpr std::size_t max_terminate_size = 256;

Queue queue_of(Opcode opcode) {
    switch (opcode) {
    case Opcode::read_request:
    case Opcode::atomic_request: return read_queue;
    case Opcode::terminate: return terminate_queue;
    case Opcode::atomic_response: return atomic_response_queue;
    default: return send_queue;
    }
}

Opcode opcode_of(ReadySignal signal) {
    switch (signal) {
    case ReadySignal::write: return Opcode::write;
    case ReadySignal::read: return Opcode::read_request;
    default: return Opcode::send;
    }
}

bool is_known(Opcode opcode) {
    return opcode <= Opcode::terminate || opcode == Opcode::atomic_request || opcode == Opcode::atomic_response;
}

} // namespace

MutableBytes Placement::begin(Bytes start) {
    quote_size_ = 0;
    const std::size_t length = load<std::uint16_t>(start.data());
    const std::byte* segment = start.data() + length_size;
    if (length < tagged_header_size || length < SegmentHeader::size_of(segment)) {
        throw Violation(Fault::malformed_segment);
    }
    header_ = SegmentHeader::decode(segment);
    payload_size_ = length - header_.size();
    quote_size_ = length_size + header_.size();
    copy_bytes(quote_.data(), start.first(quote_size_));
    check_header();
    is_ready_signal_ = settings.awaited != ReadySignal::none && header_.opcode != Opcode::terminate;
    if (is_ready_signal_) check_ready_signal();

    const Bytes payload = start.subspan(quote_size_, std::min(payload_size_, start.size() - quote_size_));
    if (!header_.tagged) return begin_untagged(payload);
    const MutableBytes target = header_.opcode == Opcode::write ? begin_write() : begin_response();
    copy_bytes(target.data(), payload);
    return target.subspan(payload.size());
}

void Placement::check_header() const {
    if (header_.ddp_version != 1) throw Violation(header_.tagged ? Fault::tagged_version : Fault::untagged_version);
    if (!header_.tagged && header_.queue > atomic_response_queue) throw Violation(Fault::invalid_queue);
    if (header_.rdmap_version != 1) throw Violation(Fault::rdmap_version);
    const bool must_be_tagged = header_.opcode == Opcode::write || header_.opcode == Opcode::read_response;
    if (!is_known(header_.opcode) || header_.tagged != must_be_tagged) throw Violation(Fault::unexpected_opcode);
    if (header_.tagged) return;
    if (header_.queue != queue_of(header_.opcode)) throw Violation(Fault::invalid_queue);
    // A Terminate is accepted whatever its numbers, since it explains more than a complaint about them would.
    if (header_.opcode == Opcode::terminate) return;
    if (header_.msn != queues_[header_.queue].msn) throw Violation(Fault::invalid_msn);
    if (header_.offset != queues_[header_.queue].offset) throw Violation(Fault::invalid_offset);
}

void Placement::check_ready_signal() {
    const Opcode expected = opcode_of(settings.awaited);
    const bool has_stray_payload = expected != Opcode::read_request && payload_size_ != 0;
    if (header_.opcode != expected || has_stray_payload) {
        throw Violation(Fault::no_matching_ready_signal, "did not begin with the agreed ready-to-receive signal");
    }
}

MutableBytes Placement::begin_write() {
    Grant grant = responder_.grant(WorkKind::write, header_.stag, header_.offset, payload_size_);
    target_ = std::move(grant.exposure);
    return {grant.target(), grant.bytes.size()};
}

MutableBytes Placement::begin_response() {
    const Work* read = responder_.oldest_read();
    if (!read || read->kind != WorkKind::read) {
        throw Violation(Fault::unexpected_opcode, "answered a read that was not made");
    }
    const std::size_t missing = responder_.unfilled().size();
    if (payload_size_ != 0) {
        if (header_.stag != sender_.settings.sink_stag) throw Violation(Fault::invalid_stag);
        if (header_.offset != responder_.filled() || payload_size_ > missing) throw Violation(Fault::bounds);
    }
    // A gap would hand the user whatever the memory held before.
    if (header_.last && payload_size_ != missing) throw Violation(Fault::broken_stream, "answered only part of a read");
    return responder_.unfilled().first(payload_size_);
}

MutableBytes Placement::begin_untagged(Bytes payload) {
    if (header_.queue == send_queue) return begin_send(payload);
    const std::size_t offset = queues_[header_.queue].offset;
    if (header_.queue == terminate_queue && offset == 0) {
        assembly_ = make_block(max_terminate_size);
        if (!assembly_) throw out_of_memory(max_terminate_size);
    }
    MutableBytes room = request_;
    if (header_.opcode == Opcode::read_request) room = room.first(ReadRequest::encoded_size);
    if (header_.opcode == Opcode::atomic_response) room = atomic_response_;
    if (header_.opcode == Opcode::terminate) room = assembly_->bytes();
    if (offset + payload_size_ > room.size()) throw Violation(Fault::too_long, "sent an overlong control message");
    copy_bytes(room.data() + offset, payload);
    return room.subspan(offset + payload.size(), payload_size_ - payload.size());
}

MutableBytes Placement::begin_send(Bytes payload) {
    if (queues_[terminate_queue].offset != 0) throw Violation(Fault::unexpected_opcode);
    const std::size_t offset = queues_[send_queue].offset;
    if (payload_size_ > settings.receive_size - offset) throw Violation(Fault::too_long);
    const bool is_whole = offset == 0 && header_.last;
    placed_ = 0;
    message_ = payload;
    if (is_whole && payload.size() == payload_size_) return {};

    if (is_whole) {
        if (const auto rest = place_directly(payload)) return *rest;
    }
    if (offset == 0) {
        const std::size_t capacity = is_whole ? payload_size_ : settings.receive_size;
        assembly_ = make_block(capacity);
        if (!assembly_) throw out_of_memory(capacity);
    }
    message_ = assembly_->bytes().first(offset + payload_size_);
    copy_bytes(assembly_->data() + offset, payload);
    return assembly_->bytes().subspan(offset + payload.size(), payload_size_ - payload.size());
}

/// `payload` is what has arrived of a send in one segment. Returns where the rest goes, if the owner has a place.
std::optional<MutableBytes> Placement::place_directly(Bytes payload) {
    const MutableBytes target = responder_.events().direct_target(payload, payload_size_);
    if (target.empty()) return std::nullopt;
    placed_ = target.size();
    message_ = payload.first(payload_size_ - placed_);
    copy_bytes(target.data(), payload.subspan(message_.size()));
    return target.subspan(payload.size() - message_.size());
}

MutableBytes Placement::redirect_send(MutableBytes rest) {
    const bool is_whole_send = !header_.tagged && header_.queue == send_queue && header_.offset == 0 && header_.last;
    if (!is_whole_send || placed_ != 0) return rest;
    return place_directly(message_.first(payload_size_ - rest.size())).value_or(rest);
}

void Placement::end() {
    target_.reset();
    if (header_.opcode == Opcode::read_response) {
        responder_.note_filled(payload_size_, header_.last);
    } else if (!header_.tagged) {
        QueueState& queue = queues_[header_.queue];
        queue.offset += payload_size_;
        if (!header_.last) return;
        if (header_.queue == terminate_queue) throw terminated_by_peer(received_fault());
        switch (header_.opcode) {
        case Opcode::read_request: end_read_request(); break;
        case Opcode::atomic_request: end_atomic_request(); break;
        case Opcode::atomic_response: end_atomic_response(); break;
        default: end_send();
        }
        ++queue.msn;
        queue.offset = 0;
    }
    if (is_ready_signal_ && header_.last) {
        settings.awaited = ReadySignal::none;
        responder_.events().on_established({});
    }
    quote_size_ = 0;
}

/// Returns the cause in the Terminate that has just arrived.
Fault Placement::received_fault() const {
    if (queues_[terminate_queue].offset < sizeof(Fault)) return Fault::local_failure;
    return Fault{load<std::uint16_t>(assembly_->data())};
}

void Placement::end_send() {
    if (header_.opcode == Opcode::send_invalidate || header_.opcode == Opcode::send_solicited_invalidate) {
        responder_.invalidate(header_.stag, settings.stream);
    }
    if (!is_ready_signal_) {
        const bool wants_to_run = responder_.events().on_receive(message_, placed_);
        if (wants_to_run) owner_wants_to_run_ = true;
    }
    assembly_.reset();
}

void Placement::end_read_request() {
    if (queues_[read_queue].offset != ReadRequest::encoded_size) {
        throw Violation(Fault::broken_stream, "sent a short read request");
    }
    copy_bytes(quote_.data() + quote_size_, Bytes(request_).first(ReadRequest::encoded_size));
    quote_size_ += ReadRequest::encoded_size;
    const auto request = ReadRequest::decode(request_.data());
    if (is_ready_signal_ && request.size != 0) throw Violation(Fault::no_matching_ready_signal);
    const ReturnAddress sink{request.sink_stag, request.sink_offset};
    responder_.serve_read(request.source_stag, request.source_offset, request.size, sink);
}

void Placement::end_atomic_request() {
    if (queues_[read_queue].offset != request_.size()) {
        throw Violation(Fault::broken_stream, "sent a short atomic request");
    }
    const auto request = AtomicRequest::decode(request_.data());
    responder_.serve_atomic(request.stag, request.offset, request.change, {.tag = request.id});
}

void Placement::end_atomic_response() {
    const Work* atomic = responder_.oldest_read();
    const auto response = AtomicResponse::decode(atomic_response_.data());
    if (!atomic || atomic->kind != WorkKind::atomic) {
        throw Violation(Fault::unexpected_opcode, "answered an atomic that was not made");
    }
    if (queues_[atomic_response_queue].offset != atomic_response_.size() || response.id != sender_.oldest_read_id()) {
        throw Violation(Fault::broken_stream, "sent a malformed atomic response");
    }
    std::memcpy(atomic->sink(), &response.old_value, sizeof response.old_value);
    responder_.note_filled(sizeof response.old_value, true);
}

} // namespace uvrdma::detail::iwarp
