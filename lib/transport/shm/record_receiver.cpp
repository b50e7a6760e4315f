#include "transport/shm/record_receiver.hpp"

#include "base/errors.hpp"

namespace uvrdma::detail::shm {
namespace {

/// The hello cannot name a longer frame.
constexpr std::size_t max_message_size = UINT16_MAX;

Request request_in(const RingReader::Record& record) {
    if (record.body.size() != sizeof(Request)) throw Violation("sent a malformed request");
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
        if (is_between_messages()) throw Violation("continued a frame that it had not begun");
        return continue_message(record.body);
    case RecordType::write: take_write(record); break;
    case RecordType::read: take_read(record); break;
    case RecordType::fetch_add:
    case RecordType::compare_swap: take_atomic(record); break;
    case RecordType::answer: take_answer(record.body); break;
    default: throw Violation("wrote a record of unknown type " + std::to_string(static_cast<int>(record.type)));
    }
    return false;
}

bool RecordReceiver::begin_message(const Record& record) {
    const std::size_t size = record.argument;
    if (!is_between_messages()) throw Violation("began a frame inside another");
    if (size > max_message_size) throw Violation("sent a frame that is too long");
    if (record.body.size() < start_.size() || record.body.size() > size) throw Violation("sent a malformed frame");

    copy_out(start_.data(), record.body.first(start_.size()));
    MutableBytes target = events_.direct_target(start_, size);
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
    if (bytes.size() > missing_.size()) throw Violation("sent more of a frame than it had announced");
    copy_out(missing_.data(), bytes);
    missing_ = missing_.subspan(bytes.size());
    if (!missing_.empty()) return false;
    const BlockPtr assembly = std::move(assembly_);
    return events_.on_receive(unplaced_, placed_);
}

KeyTable::Slice RecordReceiver::find(std::uint32_t key, std::uint64_t address, std::uint64_t size,
                                     Rights needed) const {
    if (size == 0) return {}; // a fence has no key
    KeyTable::Slice slice = keys_.find(key, address, size, needed);
    if (slice.denial != Denial::none) throw Violation(slice.denial);
    return slice;
}

void RecordReceiver::take_write(const Record& record) {
    std::uint64_t address = 0;
    if (record.body.size() < sizeof address) throw Violation("sent a write with no address");
    copy_out(&address, record.body.first(sizeof address));
    const Bytes bytes = record.body.subspan(sizeof address);
    copy_bytes(find(record.argument, address, bytes.size(), {.remote_write = true}).target(), bytes);
}

void RecordReceiver::take_read(const Record& record) {
    const Request request = request_in(record);
    sender_.answer_read(find(record.argument, request.address, request.value, {.remote_read = true}));
}

void RecordReceiver::take_atomic(const Record& record) {
    const Request request = request_in(record);
    const auto slice =
        find(record.argument, request.address, sizeof(std::uint64_t), {.remote_read = true, .remote_write = true});
    // The address in a key is aligned as its memory is.
    if (request.address % sizeof(std::uint64_t) != 0) throw Violation("sent a misaligned atomic");
    const std::atomic_ref target(*reinterpret_cast<std::uint64_t*>(slice.target()));
    std::uint64_t old_value = request.expected;
    if (record.type == RecordType::fetch_add) {
        old_value = target.fetch_add(request.value);
    } else {
        target.compare_exchange_strong(old_value, request.value);
    }
    sender_.answer_atomic(old_value);
}

void RecordReceiver::take_answer(Bytes bytes) {
    const Work* read = sender_.oldest_read();
    if (!read) throw Violation("answered a read that was not made");
    if (bytes.size() > read->body.size() - answered_) throw Violation("answered a read with too much");
    copy_bytes(read->sink() + answered_, bytes);
    answered_ += bytes.size();
    if (answered_ < read->body.size()) return;
    answered_ = 0;
    sender_.finish_read();
}

} // namespace uvrdma::detail::shm
