#pragma once

#include "lost_work.hpp"
#include "mailbox.hpp"

#include <uvrdma/calls.hpp>

namespace uvrdma::python {

/// What lies behind the package's `Endpoint`. The library's callbacks keep it until the connection has ended.
class Peer : public std::enable_shared_from_this<Peer> {
public:
    /// Hands an operation to the library. It runs no Python code, and has its `Pending` finished in the end.
    using Start = Callback<void(const PendingPtr&)>;

    /// It runs no Python code.
    static std::shared_ptr<Peer> adopt(const DriverPtr& driver, const Endpoint& endpoint,
                                       const PlainRoomPtr& plain_room, const SessionLog& log, Callback<void()> on_end);
    Peer(const DriverPtr& driver, const Endpoint& endpoint, const PlainRoomPtr& plain_room, const SessionLog& log,
         Callback<void()> on_end);

    const DriverPtr& driver() const { return driver_; }
    const Endpoint& endpoint() const { return endpoint_; }
    LostWork& lost_work() const { return *lost_work_; }

    /// A message, a future to await before asking again, or None after a graceful end.
    py::object recv();
    Mailbox& mailbox() const { return *mailbox_; }
    /// Tells the program of a graceful end.
    void throw_closed();
    /// Queues the message. Returns a future, or None if its owner need not wait.
    py::object send(py::handle message);
    /// The usual send: a small `bytes` for which there is room. Returns false, with nothing done, for any other.
    bool try_send_at_once(py::handle bytes);
    /// Queues an operation, and returns its future. It keeps `loan` and `target` until it has finished.
    py::object submit(Loan loan, Start start, py::object target = {});

    // For the `start` of an operation. Once its `await` has ended, the library must not use the caller's buffer. So a
    // small buffer gets a stand-in, and giving up a large one aborts the connection.
    /// What the library may read for the loan of `pending`.
    Borrowed<const std::byte> lend_to_read(const PendingPtr& pending);
    /// What the library may fill for the loan of `pending`.
    Borrowed<std::byte> lend_to_fill(const PendingPtr& pending);
    /// The callback that finishes `pending`. `filled` names the parts of `lend_to_fill` that the caller gets.
    Completion completion(const PendingPtr& pending, std::span<const Segment> filled = {});
    /// The callback of a write whose notice may still be queued. It finishes `pending` once there is room.
    Completion completion_with_room(const PendingPtr& pending);
    void finish(const PendingPtr& pending, const Error& error);

    /// Hands the messages over to a `Calls`.
    void start_calls(const CallLimits& limits);
    const Calls& calls() const { return *calls_; }
    void require_messages() const;
    /// Keeps the subscription to the peer's calls until the next one, or until the connection ends.
    void keep_handler(PendingPtr subscription);

    /// The program itself ends the connection, so no send is dropped any more.
    void note_own_end() { is_ended_by_program_ = true; }
    void close();
    void abort();
    /// For the clean-up of a coroutine, which the collector may run anywhere.
    void abort_from_any_thread();
    bool has_failed() const { return static_cast<bool>(ending_.outcome().value_or(Error())); }
    /// Whether the connection has ended, and the library holds none of its messages.
    bool is_over() const { return has_library_closed_ || driver_->is_stopped(); }
    /// A future to await before asking again, or None once the connection has ended well.
    py::object wait_closed();
    Ending& ending() { return ending_; }
    /// For the clean-up of a `connect` whose task was cancelled before it could take the endpoint.
    void close_from_any_thread();

private:
    bool count_answer();
    bool has_room_for(std::size_t size) const;
    void send_and_keep(Loan& message, Completion done);
    Completion send_completion(const PendingPtr& sender, bool may_drop);
    void finish_at_drain(const PendingPtr& sender);
    void note_unawaited_send(const Error& error);
    bool try_drop_answer(const Error& cause);
    void take_back_loan();
    void throw_if_failed();
    void on_close(const Error& error);

    DriverPtr driver_;
    Endpoint endpoint_;
    std::optional<Calls> calls_;
    PendingPtr call_handler_;
    std::shared_ptr<Mailbox> mailbox_;
    std::deque<PendingPtr> senders_; ///< They wait for `drain`, which is under way unless this is empty.
    Ending ending_;
    std::shared_ptr<LostWork> lost_work_;
    Callback<void()> on_end_;
    Error lost_send_;      ///< The failure of a send that nobody awaited.
    int answers_left_ = 0; ///< How many more sends count as answers to the last message.
    bool has_library_closed_ = false;
    bool is_ended_by_program_ = false;
    bool is_aborted_ = false;
};

using PeerPtr = std::shared_ptr<Peer>;

} // namespace uvrdma::python
