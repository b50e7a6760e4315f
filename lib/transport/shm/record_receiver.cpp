#include "transport/shm/record_receiver.hpp"

#include "base/errors.hpp"

namespace uvrdma::detail::shm {
namespace {

/// The hello cannot name a longer frame.
constexpr std::size_t max_message_size = UINT16_MAX;

Request request_in(const RingReader::Record& record) {
    if (record.body.size() != sizeof(Request)) throw protocol_error("sent a malformed request");
    Request request;
    copy_out(&request, record.body);
    return request;
}

} // namespace

bool RecordReceiver::take_other(const Record& record) {
    switch (record.type) {
    case RecordType::wrap: break;
    case RecordType::message: return begin_message(record);
    case RecordType::more:
        if (is_between_messages()) throw protocol_error("continued a frame that it had not begun");
        return continue_message(record.body);
    case RecordType::write: take_write(record); break;
    case RecordType::read: take_read(record); break;
    case RecordType::fetch_add:
    case RecordType::compare_swap: take_atomic(record); break;
    case RecordType::answer: take_answer(record.body); break;
    default: throw protocol_error("wrote a record of unknown type " + std::to_string(static_cast<int>(record.type)));
    }
    return false;
}

bool RecordReceiver::begin_message(const Record& record) {
    const std::size_t size = record.argument;
    if (!is_between_messages()) throw protocol_error("began a frame inside another");
    if (size > max_message_size) throw protocol_error("sent a frame that is too long");
    if (record.body.size() < start_.size() || record.body.size() > size) throw protocol_error("sent a malformed frame");

    copy_out(start_.data(), record.body.first(start_.size()));
    MutableBytes target = responder_.events().direct_target(start_, size);
    placed_ = target.size();
    if (placed_ == 0) {
        assembly_ = make_block(size);
        if (!assembly_) throw out_of_memory(size);
        target = assembly_->bytes();
    }
    unplaced_ = assembly_ ? Bytes(target) : Bytes(start_).first(size - placed_);
    const Bytes start_of_target = Bytes(start_).subspan(size - target.size());
    copy_bytes(target.data(), start_of_target);
    missing_ = target.subspan(start_of_target.size());
    return continue_message(record.body.subspan(start_.size()));
}

bool RecordReceiver::continue_message(Bytes bytes) {
    if (bytes.size() > missing_.size()) throw protocol_error("sent more of a frame than it had announced");
    copy_out(missing_.data(), bytes);
    missing_ = missing_.subspan(bytes.size());
    if (!missing_.empty()) return false;
    const BlockPtr assembly = std::move(assembly_);
    return responder_.events().on_receive(unplaced_, placed_);
}

void RecordReceiver::take_write(const Record& record) {
    std::uint64_t address = 0;
    if (record.body.size() < sizeof address) throw protocol_error("sent a write with no address");
    copy_out(&address, record.body.first(sizeof address));
    const Bytes bytes = record.body.subspan(sizeof address);
    copy_bytes(responder_.grant(WorkKind::write, record.argument, address, bytes.size()).target(), bytes);
}

void RecordReceiver::take_read(const Record& record) {
    const Request request = request_in(record);
    responder_.serve_read(record.argument, request.address, request.value);
}

void RecordReceiver::take_atomic(const Record& record) {
    const Request request = request_in(record);
    AtomicOperands operands{.value = request.value};
    if (record.type == RecordType::compare_swap) operands.expected = request.expected;
    responder_.serve_atomic(record.argument, request.address, {operands});
}

void RecordReceiver::take_answer(Bytes bytes) {
    if (!responder_.oldest_read()) throw protocol_error("answered a read that was not made");
    const MutableBytes unfilled = responder_.unfilled();
    if (bytes.size() > unfilled.size()) throw protocol_error("answered a read with too much");
    copy_bytes(unfilled.data(), bytes);
    responder_.note_filled(bytes.size(), bytes.size() == unfilled.size());
}

} // namespace uvrdma::detail::shm
