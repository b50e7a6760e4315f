#include "endpoint/framed/inbox.hpp"

#include "base/errors.hpp"

namespace uvrdma::detail {
namespace {

using namespace protocol;

// No record has this type. A plain message takes no window.
constexpr std::uint8_t plain_tag = 0;

Record record_in(Block& block) {
    return {static_cast<RecordType>(block.tag), block.bytes()};
}

bool is_whole(const Block& block) {
    return block.tag <= static_cast<std::uint8_t>(RecordType::message);
}

[[noreturn]] void refuse_size(std::uint64_t size, std::uint64_t limit) {
    throw protocol_error("sent a message of " + describe_size(size) + ", and max_message_size is " +
                         describe_size(limit));
}

} // namespace

void Inbox::add_plain(Bytes message) {
    if (discarding_) return;
    keep(plain_tag, message);
    ++plain_backlog_;
    plain_bytes_ += window_cost(message.size());
}

void Inbox::add_slowly(const Record& record) {
    use_window(record.body.size());
    check(record);
    if (discarding_) return drop(record);
    if (record.type != RecordType::message && waiting_.empty() && can_apply(record.type)) return apply(record);
    keep(static_cast<std::uint8_t>(record.type), record.body);
}

void Inbox::keep(std::uint8_t tag, Bytes body) {
    BlockPtr block = copy_to_block(body);
    if (!block) throw out_of_memory(body.size());
    block->tag = tag;
    waiting_.push(std::move(block));
}

void Inbox::use_window(std::size_t body_size) {
    if (!window_.use(window_cost(body_size))) throw protocol_error("sent more than its window");
}

void Inbox::check(const Record& record) {
    const std::size_t size = record.body.size();
    if (record.type == RecordType::fragment) return check_piece(size);
    if (record.type == RecordType::offer) {
        if (size != offer_size) throw protocol_error("sent a malformed offer");
        ++offers_open_;
        return check_piece(Offer::decode(record.body.data()).size);
    }
    if (missing_ != 0) throw protocol_error("began a message inside another");
    if (record.type == RecordType::begin) {
        missing_ = size == begin_size ? load<std::uint64_t>(record.body.data()) : 0;
        if (missing_ == 0) throw protocol_error("sent a malformed begin");
    }
    const std::uint64_t message_size = record.type == RecordType::begin ? missing_ : size;
    if (message_size > max_message_size_) refuse_size(message_size, max_message_size_);
}

void Inbox::check_piece(std::uint64_t size) {
    if (size == 0 || size > missing_) throw protocol_error("sent a piece that is not part of a message");
    missing_ -= size;
}

bool Inbox::can_apply(RecordType type) const {
    if (type == RecordType::begin) return wanted_ && !assembly_;
    return type == RecordType::fragment || !stopped_;
}

void Inbox::apply(const Record& record) {
    if (record.type == RecordType::offer) {
        const Offer offer = Offer::decode(record.body.data());
        auto fetch = std::make_unique<Operation>(Operation::Kind::fetch);
        fetch->bytes = assembly_->bytes().subspan(filled_, offer.size);
        fetch->remote_address = offer.address;
        fetch->rkey = offer.rkey;
        transfers_.add(std::move(fetch));
        filled_ += offer.size;
        ++fetches_;
        return; // its window comes back when it is fetched, which bounds the fetches
    }
    if (record.type == RecordType::begin) {
        const auto size = load<std::uint64_t>(record.body.data());
        assembly_ = make_block(size);
        if (!assembly_) throw out_of_memory(size);
        filled_ = 0;
    } else {
        copy_bytes(assembly_->data() + filled_, record.body);
        filled_ += record.body.size();
    }
    window_.release(window_cost(record.body.size()));
}

void Inbox::drop(const Record& record) {
    if (record.type == RecordType::offer) {
        --offers_open_;
        ++(fetches_ > 0 ? offers_dropped_ : offers_taken_);
    }
    window_.release(window_cost(record.body.size()));
}

MutableBytes Inbox::direct_target(std::size_t size) {
    const bool is_next = assembly_ && waiting_.empty() && !discarding_ && size <= missing_;
    return is_next ? assembly_->bytes().subspan(filled_, size) : MutableBytes();
}

void Inbox::add_placed(std::size_t size) {
    use_window(size);
    check_piece(size);
    filled_ += size;
    window_.release(window_cost(size));
}

void Inbox::on_fetched() {
    window_.release(window_cost(offer_size));
    --offers_open_;
    ++offers_taken_;
    if (--fetches_ == 0) offers_taken_ += std::exchange(offers_dropped_, 0);
}

bool Inbox::can_advance() const {
    if (is_assembled()) return wanted_;
    const Block* first = waiting_.front();
    if (!first) return false;
    return is_whole(*first) ? wanted_ && !assembly_ : can_apply(static_cast<RecordType>(first->tag));
}

BlockPtr Inbox::take_slowly() {
    while (can_advance()) {
        if (is_assembled()) return std::move(assembly_);
        BlockPtr first = waiting_.pop();
        if (!is_whole(*first)) {
            apply(record_in(*first));
            continue;
        }
        if (first->tag == plain_tag) {
            --plain_backlog_;
            plain_bytes_ -= window_cost(first->size);
        } else {
            window_.release(window_cost(first->size));
        }
        return first;
    }
    return nullptr;
}

void Inbox::discard() {
    // The assembly stays, because the link may be filling it.
    discarding_ = true;
    wanted_ = false;
    plain_backlog_ = 0;
    plain_bytes_ = 0;
    while (!waiting_.empty()) {
        const BlockPtr first = waiting_.pop();
        if (first->tag != plain_tag) drop(record_in(*first));
    }
}

void Inbox::clear() {
    discard();
    assembly_.reset();
}

} // namespace uvrdma::detail
