#pragma once

#include "transport/verbs/memory_window.hpp"
#include "transport/verbs/send_queue.hpp"

namespace uvrdma::detail::verbs {

/// Makes the pieces of large messages readable to one link's peer. A piece that is registered already gets a window.
/// Any other is registered where it lies if its message is long enough to pay for that, and is copied to a chunk if
/// not.
class Lender {
public:
    /// The queue pair of `id` must have stopped before this is destroyed, but must still exist.
    Lender(Loop& loop, Device& device, rdma_cm_id& id, SendQueue& sends, bool may_bind);

    std::size_t registered_bytes() const { return pool_.registered_bytes() + bytes_in_place_; }

    /// See `Link::lend`.
    Loan lend(const Unsent& unsent);
    void end_oldest_loan();
    /// The oldest `Loan::ending` has completed.
    void on_window_invalidated();

private:
    /// Holds a chunk, a registration, or a window with what that is bound to.
    struct OpenLoan : Pooled {
        OpenLoan* next = nullptr;
        Chunk chunk;
        RegistrationPtr registration;
        std::size_t size = 0;
        std::optional<MemoryRegion::Claim> claim;
        MemoryWindow window;
    };

    Loan lend_through_window(const Unsent& unsent);
    MemoryWindow take_window();
    Loan register_and_lend(Bytes bytes);
    Loan copy_and_lend(const Unsent& unsent, std::size_t size);

    Device& device_;
    rdma_cm_id& id_;
    SendQueue& sends_;
    bool uses_windows_;
    /// A peer may keep the key, so the chunks are the link's own: they start zeroed, and are deregistered and unmapped
    /// before anyone else can have them.
    ChunkPool pool_;
    Fifo<OpenLoan> open_;
    Fifo<OpenLoan> ending_; ///< These are taken, and their windows are being invalidated.
    std::vector<MemoryWindow> free_windows_;
    std::size_t windows_in_use_ = 0;
    std::size_t bytes_in_place_ = 0;
    std::size_t chunks_in_use_ = 0;
    bool is_peer_reading_ = false; ///< It has taken a loan since the link was last at rest.
};

} // namespace uvrdma::detail::verbs
