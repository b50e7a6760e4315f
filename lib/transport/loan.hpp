#pragma once

#include "transport/memory.hpp"
#include "transport/work.hpp"

namespace uvrdma::detail {

/// For less than this, fragments are cheaper than the round trip of a loan.
constexpr std::size_t min_lent_size = 64 * kibibyte;

/// The bytes of a message that have not gone out.
class Unsent {
public:
    /// The stretches of memory that they lie in. It is empty beyond the last.
    virtual Bytes extent(std::size_t index) const = 0;
    /// The registration that the session keeps of the memory around all of the first extent, or null.
    virtual std::shared_ptr<Registration> find_registration(Domain& domain) const = 0;

    /// Whether the first extent deserves a key of its own, if that costs nothing.
    bool begins_long() const { return whole_size >= min_lent_size && extent(0).size() > frame_size; }

    std::size_t whole_size = 0; ///< That of the first extent, with what has gone out of it and what is held back.
    std::size_t frame_size = 0; ///< So many bytes need no loan.

protected:
    ~Unsent() = default;
};

/// The first unsent bytes of a message, which the peer can now read; or the reason why it cannot.
struct Loan {
    enum class Verdict : std::uint8_t {
        made,
        must_wait,  ///< The peer has to take earlier loans first.
        too_short,  ///< The first extent should go as a fragment.
        impossible, ///< There is no locked memory to be had.
    };

    Verdict verdict;
    std::uint64_t address = 0;
    std::uint32_t rkey = 0;
    std::size_t size = 0;
    bool is_urgent = false; ///< The peer should hear of it now, and read it while the next one is made.
    /// Set by a link that keeps no record of its loans. It must last until the peer has taken the bytes.
    RegistrationPtr registration{};
    /// If it is set, the bytes stay readable until this work completes. It is posted once the peer has taken them.
    WorkPtr ending{};
};

/// Lends `bytes` where they lie, with a key that covers nothing else.
inline Loan lend_in_place(Domain& domain, Bytes bytes) {
    RegistrationPtr registration = domain.register_memory(bytes, {.remote_read = true}, Need::optional);
    if (!registration) return {Loan::Verdict::impossible};
    Loan loan{Loan::Verdict::made, registration->address, registration->rkey, bytes.size()};
    loan.registration = std::move(registration);
    return loan;
}

} // namespace uvrdma::detail
