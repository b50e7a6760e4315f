#include "endpoint/framed/offers.hpp"

namespace uvrdma::detail {
namespace {

using namespace protocol;

constexpr std::size_t max_offered_bytes = 8 * mebibyte;

class UnsentOfMessage final : public Unsent {
public:
    UnsentOfMessage(const Operation& message, std::size_t most, const Framer& framer, KnownMemory& memory)
        : first_(message.rest(most)), whole_first_(message.bytes), memory_(memory) {
        if (message.extents) later_ = message.extents->rest();
        whole_size = std::min(message.bytes.size(), message.max_part);
        frame_size = framer.frame_size();
    }

    Bytes extent(std::size_t index) const override {
        if (index == 0) return first_;
        return index <= later_.size() ? later_[index - 1].bytes : Bytes();
    }

    std::shared_ptr<Registration> find_registration(Domain& domain) const override {
        return memory_.find(whole_first_, domain, false);
    }

private:
    Bytes first_;
    Bytes whole_first_;
    KnownMemory& memory_;
    std::span<const Extent> later_;
};

void advance_across_extents(Operation& message, std::size_t count) {
    while (count > 0) {
        const std::size_t step = message.rest(count).size();
        message.advance(step);
        count -= step;
    }
}

} // namespace

Offers::Result Offers::try_offer(Operation& message, std::size_t most) {
    if (most <= framer_.frame_size()) return {Loan::Verdict::too_short};
    if (offered_bytes_ >= max_offered_bytes) return stall();
    if (!framer_.has_room_for_data(offer_size)) return {Loan::Verdict::must_wait};

    auto open = std::make_unique<OpenOffer>();
    Loan loan = link_->lend(UnsentOfMessage(message, std::min(most, max_piece), framer_, memory_));
    if (loan.verdict == Loan::Verdict::must_wait) return stall();
    is_stalled_ = false;
    if (loan.verdict != Loan::Verdict::made) return {loan.verdict};

    open->message = &message;
    open->size = loan.size;
    open->registration = std::move(loan.registration);
    open->ending = std::move(loan.ending);
    open_.push(std::move(open));
    offered_bytes_ += loan.size;
    ++message.pending;
    advance_across_extents(message, loan.size);
    announce(loan);
    return {Loan::Verdict::made, loan.size};
}

Offers::Result Offers::stall() {
    if (!std::exchange(is_stalled_, true)) ++stalls_;
    return {Loan::Verdict::must_wait};
}

void Offers::announce(const Loan& loan) {
    const Offer offer{loan.address, loan.rkey, static_cast<std::uint32_t>(loan.size)};
    offer.encode(framer_.append_data(RecordType::offer, offer_size));
    if (!loan.is_urgent) return;
    framer_.post_open_frame();
    link_->push();
}

bool Offers::on_taken(std::size_t count) {
    for (; count > 0 && !open_.empty(); --count) {
        const auto taken = open_.pop();
        if (taken->ending) {
            taken->ending->owner = taken->message;
            endings_.push(std::move(taken->ending));
        } else {
            --taken->message->pending;
        }
        offered_bytes_ -= taken->size;
        link_->end_oldest_loan();
    }
    return count == 0;
}

void Offers::stop() {
    link_ = nullptr;
    open_.clear();
    endings_.clear();
    offered_bytes_ = 0;
}

} // namespace uvrdma::detail
