#include "endpoint/framed/outbox.hpp"

namespace uvrdma::detail {

using namespace protocol;

namespace {

// A layer stops counting a message that has gone out. But it stays here for as long as an offer before it is not taken.
constexpr std::size_t max_sent_by_layer = 16 * mebibyte;

} // namespace

void Outbox::start(Link& link, bool may_offer) {
    offers_.start(link);
    may_offer_ = may_offer;
}

void Outbox::add(OperationPtr operation) {
    if (operation->kind == Operation::Kind::send) ++waiting_messages_;
    waiting_.push(std::move(operation));
}

void Outbox::add_sent(OperationPtr message) {
    if (message->is_from_layer) sent_by_layer_ += message->charge;
    sent_.push(std::move(message));
}

OperationPtr Outbox::take_finished() {
    OperationPtr operation = pop_if_finished(sent_);
    if (operation && operation->is_from_layer) sent_by_layer_ -= operation->charge;
    return operation;
}

void Outbox::post_waiting() {
    offers_.post_endings();
    while (Operation* operation = waiting_.front()) {
        if (operation->kind == Operation::Kind::flush) {
            framer_.post_open_frame();
            operation->messages_before = traffic_.counters().messages_sent;
        } else {
            if (operation->writes_before > transfers_.writes_posted() || sent_by_layer_ >= max_sent_by_layer) return;
            if (operation->revise && !operation->has_begun) operation->revise(operation->block->bytes());
            if (!send_parts(*operation)) return;
            --waiting_messages_;
        }
        add_sent(waiting_.pop());
    }
}

// Parts are cut only as they go out, so a write to a peer that takes tiny messages needs no memory for them.
bool Outbox::send_parts(Operation& message) {
    do {
        if (!message.has_begun) part_size_ = message.extents ? message.size() : message.rest(message.max_part).size();
        if (message.extents || part_size_ > framer_.max_body()) {
            if (!send_in_pieces(message)) return false;
        } else {
            if (send_small(message.rest(part_size_), false) == Sent::no) return false;
            message.advance(part_size_);
        }
        message.has_begun = false;
    } while (!message.is_posted());
    return true;
}

bool Outbox::send_in_pieces(Operation& message) {
    if (!message.has_begun) {
        std::byte* body = framer_.append_data(RecordType::begin, begin_size);
        if (!body) return false;
        store<std::uint64_t>(body, part_size_);
        message.has_begun = true;
        left_ = part_size_;
        offerable_ = may_offer_ && part_size_ >= min_lent_size ? part_size_ : 0;
    }
    while (left_ > 0) {
        const std::size_t sent = send_piece(message);
        if (sent == 0) return false;
        left_ -= sent;
    }
    traffic_.count_sent(part_size_);
    return true;
}

/// Returns the size of the piece, or 0 if it has to wait.
std::size_t Outbox::send_piece(Operation& message) {
    if (left_ <= offerable_) {
        const auto [verdict, size] = offers_.try_offer(message, left_);
        if (verdict == Loan::Verdict::made || verdict == Loan::Verdict::must_wait) return size;
        if (verdict == Loan::Verdict::impossible) offerable_ = left_ - std::min(left_, Offers::max_piece);
    }
    const std::size_t sent = send_fragment(message, message.rest(left_));
    message.advance(sent);
    return sent;
}

std::size_t Outbox::send_fragment(Operation& message, Bytes bytes) {
    // An uncopied fragment ends its frame, which the short extents of a gather should not.
    if (message.extents && bytes.size() <= framer_.max_body()) {
        std::byte* body = framer_.append_data(RecordType::fragment, bytes.size());
        if (!body) return 0;
        copy_bytes(body, bytes);
        return bytes.size();
    }
    // The receiver can put a fragment straight in its place only if it has a frame to itself.
    if (!may_offer_ && part_size_ > framer_.frame_size()) framer_.post_open_frame();
    return framer_.append_fragment(bytes, message);
}

void Outbox::stop(OperationQueue& unfinished) {
    offers_.stop();
    unfinished.append(sent_);
    unfinished.append(waiting_);
}

} // namespace uvrdma::detail
