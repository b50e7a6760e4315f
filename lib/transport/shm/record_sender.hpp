#pragma once

#include "transport/responder.hpp"
#include "transport/shm/ring_growth.hpp"

namespace uvrdma::detail::shm {

/// Turns a responder's work and answers into records.
class RecordSender {
public:
    RecordSender(Responder& responder, RingWriter& ring, RingGrowth& growth)
        : responder_(responder), ring_(ring), growth_(growth) {}

    /// Whether the last record found no room.
    bool is_blocked() const { return was_full_; }
    /// Writes the next record, and returns the space that it takes, or 0 if the ring is full.
    /// Throws Denied if a region is revoked while the peer reads it, and a protocol error for a false position.
    std::size_t write_record();

private:
    std::size_t write_next();
    std::size_t write_answer(Bytes source);
    void extend_sweep(Bytes piece);
    std::size_t write_message(Work& work);
    std::size_t write_remotely(Work& work);
    std::size_t write_request(const Work& work);
    std::optional<std::size_t> make_room(std::size_t prefix_size, std::size_t total);
    std::size_t commit(const RecordHeader& header);
    void advance_work(std::size_t size);

    Responder& responder_;
    RingWriter& ring_;
    RingGrowth& growth_;
    // The answers since the peer last went back to a lower address.
    std::uintptr_t sweep_end_ = 0;
    std::size_t sweep_size_ = 0;
    bool was_full_ = false;
};

} // namespace uvrdma::detail::shm
