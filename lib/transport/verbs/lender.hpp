#pragma once

#include "transport/verbs/device.hpp"

namespace uvrdma::detail::verbs {

/// Makes the pieces of large messages readable to one link's peer. A piece is lent where it lies if its message is long
/// enough to pay for registering, and is copied to a chunk if not.
class Lender {
public:
    /// The queue pair must be destroyed before this.
    Lender(Loop& loop, Device& device);

    std::size_t registered_bytes() const { return pool_.registered_bytes() + bytes_in_place_; }

    /// See `Link::lend`.
    Loan lend(const Unsent& unsent);
    void end_oldest_loan();

private:
    /// Holds a chunk or a registration.
    struct OpenLoan : Pooled {
        OpenLoan* next = nullptr;
        Chunk chunk;
        RegistrationPtr registration;
        std::size_t size = 0;
    };

    Loan register_and_lend(Bytes bytes);
    Loan copy_and_lend(const Unsent& unsent, std::size_t size);

    Device& device_;
    /// A peer may keep the key, so the chunks are the link's own: they start zeroed, and are deregistered and unmapped
    /// before anyone else can have them.
    ChunkPool pool_;
    Fifo<OpenLoan> open_;
    std::size_t bytes_in_place_ = 0;
    std::size_t chunks_in_use_ = 0;
    bool is_peer_reading_ = false; ///< It has taken a loan since the link was last at rest.
};

} // namespace uvrdma::detail::verbs
