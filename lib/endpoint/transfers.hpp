#pragma once

#include "endpoint/open_reads.hpp"
#include "endpoint/traffic.hpp"
#include "memory/known_memory.hpp"

namespace uvrdma::detail {

/// Feeds the link with everything that needs no credit: one-sided work and the plain protocol's sends. It does so
/// in order and in pieces, and keeps the link's queue short, so that frames need not wait behind it.
class Transfers {
public:
    Transfers(KnownMemory& memory, Traffic& traffic) : memory_(memory), traffic_(traffic) {}

    KnownMemory& memory() const { return memory_; }
    bool is_idle() const { return waiting_.empty() && posted_.empty(); }
    std::uint64_t writes_added() const { return writes_added_; }
    std::uint64_t writes_posted() const { return writes_posted_; }
    bool has_unposted_writes() const { return writes_posted_ != writes_added_; }

    void add(OperationPtr operation);
    /// Tells the size of the message that the next fetches fill. Only one is fetched at a time.
    void note_fetched_message(std::size_t size) { fetched_message_size_ = size; }
    void post_waiting(Link& link) {
        while (!waiting_.empty() && post_piece(link, *waiting_.front())) {}
    }
    void on_complete(const Work& work);

    OperationPtr take_finished() {
        OperationPtr operation = pop_if_finished(posted_);
        if (!operation) return nullptr;
        if (operation->kind == Operation::Kind::read) traffic_.count_read(operation->size());
        if (operation->kind == Operation::Kind::write) traffic_.count_written(operation->size());
        return operation;
    }
    /// Gives up all operations. The link must be gone.
    void stop(OperationQueue& unfinished);

private:
    void find_registration(Link& link, Operation& operation, WorkKind kind);
    bool may_post(const Operation& operation, const LinkFacts& link) const;
    bool post_piece(Link& link, Operation& operation);

    KnownMemory& memory_;
    Traffic& traffic_;
    OperationQueue waiting_;
    OperationQueue posted_;
    OpenReads open_reads_;
    std::uint64_t writes_added_ = 0;
    std::uint64_t writes_posted_ = 0;
    std::size_t works_in_flight_ = 0;
    std::size_t reads_in_flight_ = 0;
    std::size_t bytes_in_flight_ = 0;
    std::size_t fetched_message_size_ = 0;
};

} // namespace uvrdma::detail
