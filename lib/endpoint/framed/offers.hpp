#pragma once

#include "endpoint/framed/framer.hpp"
#include "memory/known_memory.hpp"

namespace uvrdma::detail {

/// Has the link lend the pieces of large messages to the peer, and keeps each on loan until the peer has taken it.
class Offers {
public:
    static constexpr std::size_t max_piece = mebibyte;

    struct Result {
        Loan::Verdict verdict;
        std::size_t size = 0;
    };

    Offers(Framer& framer, KnownMemory& memory) : framer_(framer), memory_(memory) {}

    void start(Link& link) { link_ = &link; }
    /// Withdraws all offers. The link must be gone.
    void stop();

    /// Offers up to `most` of the message's next bytes, and moves on behind them.
    Result try_offer(Operation& message, std::size_t most);
    /// False if fewer offers are open.
    bool on_taken(std::size_t count);
    /// Posts the work that ends the loans which are taken. Their messages finish only when that has completed.
    void post_endings() {
        while (!endings_.empty()) link_->post(endings_.pop());
    }
    /// How often an offer has had to wait until the peer took earlier ones.
    std::uint64_t stalls() const { return stalls_; }

private:
    struct OpenOffer : Pooled {
        OpenOffer* next = nullptr;
        Operation* message = nullptr;
        std::size_t size = 0;
        RegistrationPtr registration;
        WorkPtr ending;
    };

    Result stall();
    void announce(const Loan& loan);

    Framer& framer_;
    KnownMemory& memory_;
    Link* link_ = nullptr;
    Fifo<OpenOffer> open_;
    WorkQueue endings_;
    std::size_t offered_bytes_ = 0;
    std::uint64_t stalls_ = 0;
    bool is_stalled_ = false;
};

} // namespace uvrdma::detail
