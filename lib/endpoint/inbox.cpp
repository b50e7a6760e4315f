#include "endpoint/inbox.hpp"

#include "base/errors.hpp"

namespace uvrdma::detail {
namespace {

using namespace protocol;

// No record of the framed protocol has this type.
constexpr auto immediate_record = static_cast<RecordType>(0);

Record record_in(Block& block) {
    return {static_cast<RecordType>(block.tag), block.bytes()};
}

[[noreturn]] void refuse_size(std::uint64_t size, std::uint64_t limit) {
    throw protocol_error("sent a message of " + describe_size(size) + ", and max_message_size is " +
                         describe_size(limit));
}

} // namespace

void Inbox::add(const Record& record) {
    use_window(record.body.size());
    check(record);
    if (is_discarding_) {
        drop(record);
    } else if (waiting_.empty() && can_apply(record.type)) {
        apply(record);
    } else {
        keep_for_later(record);
    }
}

void Inbox::add_immediate(const Immediate& immediate) {
    if (is_discarding_) return;
    use_window(sizeof immediate);
    keep_for_later({immediate_record, std::as_bytes(std::span(&immediate, 1))});
    if (immediate.is_of_write) ++unread_writes_;
}

void Inbox::keep_for_later(const Record& record) {
    BlockPtr block = copy_to_block(record.body);
    if (!block) throw out_of_memory(record.body.size());
    block->tag = static_cast<std::uint8_t>(record.type);
    waiting_.push(std::move(block));
}

void Inbox::use_window(std::size_t body_size) {
    if (!window_->use(window_cost(body_size))) throw protocol_error("sent more than its window");
}

void Inbox::check(const Record& record) {
    const std::size_t size = record.body.size();
    if (record.type == RecordType::fragment) {
        check_piece(size);
    } else if (record.type == RecordType::offer) {
        if (size != offer_size) throw protocol_error("sent a malformed offer");
        ++offers_open_;
        check_piece(Offer::decode(record.body.data()).size);
    } else {
        check_start_of_message(record);
    }
}

void Inbox::check_start_of_message(const Record& record) {
    if (bytes_to_come_ != 0) throw protocol_error("began a message inside another");
    std::uint64_t message_size = record.body.size();
    if (record.type == RecordType::begin) {
        message_size = record.body.size() == begin_size ? load<std::uint64_t>(record.body.data()) : 0;
        if (message_size == 0) throw protocol_error("sent a malformed begin");
        bytes_to_come_ = message_size;
    }
    if (message_size > max_message_size_) refuse_size(message_size, max_message_size_);
}

void Inbox::check_piece(std::uint64_t size) {
    if (size == 0 || size > bytes_to_come_) throw protocol_error("sent a piece that is not part of a message");
    bytes_to_come_ -= size;
}

bool Inbox::can_apply(RecordType type) const {
    if (type == RecordType::begin) return wants_buffers_ && !assembly_;
    return type == RecordType::fragment || type == RecordType::offer;
}

void Inbox::apply(const Record& record) {
    if (record.type == RecordType::offer) {
        const Offer offer = Offer::decode(record.body.data());
        auto fetch = std::make_unique<Operation>(Operation::Kind::fetch);
        fetch->bytes = assembly_->subspan(bytes_assembled_, offer.size);
        fetch->remote_address = offer.address;
        fetch->rkey = offer.rkey;
        transfers_.note_fetched_message(assembly_->size());
        transfers_.add(std::move(fetch));
        bytes_assembled_ += offer.size;
        ++open_fetches_;
        return; // its window comes back when it is fetched, which bounds the fetches
    }
    if (record.type == RecordType::begin) {
        const auto size = load<std::uint64_t>(record.body.data());
        own_assembly_ = make_block(size);
        if (!own_assembly_) throw out_of_memory(size);
        begin_assembly(own_assembly_->bytes());
    } else {
        copy_bytes(assembly_->data() + bytes_assembled_, record.body);
        bytes_assembled_ += record.body.size();
    }
    window_->release(window_cost(record.body.size()));
}

void Inbox::begin_assembly(MutableBytes memory) {
    assembly_ = memory;
    bytes_assembled_ = 0;
}

void Inbox::drop(const Record& record) {
    if (record.type == RecordType::offer) {
        --offers_open_;
        if (open_fetches_ > 0) {
            ++offers_dropped_;
        } else {
            ++offers_taken_;
        }
    }
    window_->release(window_cost(record.body.size()));
}

MutableBytes Inbox::direct_target(std::size_t size) {
    const bool is_next = assembly_ && waiting_.empty() && !is_discarding_ && size <= bytes_to_come_;
    return is_next ? assembly_->subspan(bytes_assembled_, size) : MutableBytes();
}

void Inbox::add_placed(std::size_t size) {
    use_window(size);
    check_piece(size);
    bytes_assembled_ += size;
    window_->release(window_cost(size));
}

void Inbox::on_fetched() {
    window_->release(window_cost(offer_size));
    --offers_open_;
    ++offers_taken_;
    --open_fetches_;
    if (open_fetches_ == 0) offers_taken_ += std::exchange(offers_dropped_, 0);
}

bool Inbox::can_advance() const {
    if (is_assembled()) return wanted_.messages;
    const Block* first = waiting_.front();
    if (!first) return false;
    const auto type = static_cast<RecordType>(first->tag);
    if (type == RecordType::message || type == RecordType::begin) return wanted_.messages && !assembly_;
    if (type == immediate_record) return !wanted_.is_paused;
    return true;
}

void Inbox::apply_waiting() {
    while (Block* first = waiting_.front()) {
        if (!can_apply(record_in(*first).type)) return;
        const BlockPtr record = waiting_.pop();
        apply(record_in(*record));
    }
}

BlockPtr Inbox::assemble_next_message() {
    apply_waiting();
    if (!is_assembled() || !wants_buffers_) return nullptr;
    assembly_.reset();
    return std::move(own_assembly_);
}

std::optional<Immediate> Inbox::take_immediate() {
    Block* first = waiting_.front();
    if (!first || record_in(*first).type != immediate_record || wanted_.is_paused || assembly_) return std::nullopt;
    Immediate immediate;
    std::memcpy(&immediate, first->data(), sizeof immediate);
    waiting_.pop();
    window_->release(window_cost(sizeof immediate));
    if (immediate.is_of_write) --unread_writes_;
    return immediate;
}

std::optional<std::size_t> Inbox::size_to_place() {
    apply_waiting();
    if (!wanted_.messages) return std::nullopt;
    // A message that was begun for `recv` is finished where it is, and then copied.
    if (assembly_) return is_assembled() ? std::optional(assembly_->size()) : std::nullopt;
    Block* first = waiting_.front();
    if (!first || record_in(*first).type == immediate_record) return std::nullopt;
    return is_whole(*first) ? first->size : load<std::uint64_t>(first->data());
}

void Inbox::place(MutableBytes memory) {
    if (is_discarding_ || is_empty()) return; // the user's `place` has closed or aborted
    BlockPtr whole = std::move(own_assembly_);
    if (!whole) {
        BlockPtr first = waiting_.pop();
        window_->release(window_cost(first->size));
        if (is_whole(*first)) whole = std::move(first);
    }
    begin_assembly(memory);
    if (!whole) return;
    copy_bytes(memory.data(), whole->bytes());
    bytes_assembled_ = memory.size();
}

bool Inbox::take_placed() {
    apply_waiting();
    if (!is_assembled() || !wanted_.messages) return false;
    assembly_.reset();
    return true;
}

void Inbox::stop() {
    if (std::exchange(is_link_gone_, true)) return;
    Fifo<Block, BlockDeleter> rest(std::move(waiting_));
    Fifo<Block, BlockDeleter> message; // the records of the one that is being looked at
    bool is_assembly_whole = is_assembled();
    std::uint64_t missing = assembly_ ? assembly_->size() - bytes_assembled_ : 0;
    while (!rest.empty() && open_fetches_ == 0) {
        const Record record = record_in(*rest.front());
        if (record.type == RecordType::offer) break;
        if (record.type == RecordType::begin) missing = load<std::uint64_t>(record.body.data());
        if (record.type == RecordType::fragment) missing -= record.body.size();
        message.push(rest.pop());
        if (missing != 0) continue;
        waiting_.append(message);
        is_assembly_whole = true;
    }
    message.append(rest);
    drop_all(message);
    if (!is_assembly_whole) drop_assembly();
}

void Inbox::drop_all(Fifo<Block, BlockDeleter>& records) {
    while (!records.empty()) {
        const BlockPtr first = records.pop();
        drop(record_in(*first));
    }
}

void Inbox::drop_assembly() {
    assembly_.reset();
    own_assembly_.reset();
}

void Inbox::discard() {
    is_discarding_ = true;
    set_wanted({});
    drop_all(waiting_);
    // As long as there is a link, it may be filling the assembly.
    if (is_link_gone_) drop_assembly();
}

} // namespace uvrdma::detail
