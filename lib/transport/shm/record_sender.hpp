#pragma once

#include "transport/key_table.hpp"
#include "transport/link.hpp"
#include "transport/shm/ring_growth.hpp"

namespace uvrdma::detail::shm {

/// Turns work, and the answers that the peer is owed, into records.
class RecordSender {
public:
    RecordSender(LinkEvents& events, RingWriter& ring, RingGrowth& growth)
        : events_(events), ring_(ring), growth_(growth) {}

    void post(WorkPtr work) { works_.push(std::move(work)); }
    // These two throw a Violation if the peer is owed too many answers.
    void answer_read(KeyTable::Slice source);
    void answer_atomic(std::uint64_t old_value);

    /// The read or atomic whose answer is due next, or null.
    Work* oldest_read() const { return reads_.front(); }
    void finish_read() { events_.on_complete(reads_.pop()); }

    bool has_output() const { return !works_.empty() || !answers_.empty(); }
    /// Whether the last record found no room.
    bool is_blocked() const { return was_full_; }
    /// Writes the next record, and returns the space that it takes, or 0 if the ring is full.
    /// Throws a Violation if a region is revoked while the peer reads it.
    std::size_t write_record();

private:
    struct Answer : Pooled {
        Answer* next = nullptr;
        KeyTable::Slice source;
        std::uint64_t old_value = 0; ///< The source of an atomic's answer.
    };

    Answer& add_answer();
    std::size_t write_next();
    std::size_t write_answer();
    std::size_t write_message(Work& work);
    std::size_t write_remotely(Work& work);
    std::size_t write_request(const Work& work);
    std::optional<std::size_t> make_room(std::size_t prefix_size, std::size_t total);
    std::size_t commit(const RecordHeader& header);
    bool advance(std::size_t size, std::size_t total);

    LinkEvents& events_;
    RingWriter& ring_;
    RingGrowth& growth_;
    WorkQueue works_;
    WorkQueue reads_;
    Fifo<Answer> answers_;
    std::size_t answers_owed_ = 0;
    std::size_t offset_ = 0;    ///< How much of the current work or answer is in the ring.
    bool is_answering_ = false; ///< Whether that is an answer, or else whether the last one was.
    bool was_full_ = false;
};

} // namespace uvrdma::detail::shm
