#pragma once

#include "waiting.hpp"

namespace uvrdma::python {

/// The room that a session's mailboxes share on the plain protocol. That cannot hold a sender back, so a pause would
/// soon end the connection.
struct PlainRoom {
    std::size_t size = 0;
    std::size_t used = 0;
};

using PlainRoomPtr = std::shared_ptr<PlainRoom>;

/// An endpoint's messages that have arrived in `bytes` objects, and wait for a task.
/// It holds one message, or as many small ones as fit its limit. Beyond that and any `PlainRoom`, the
/// endpoint pauses.
class Mailbox : public std::enable_shared_from_this<Mailbox> {
public:
    Mailbox(const DriverPtr& driver, Endpoint endpoint, const PlainRoomPtr& plain_room);
    Mailbox(const Mailbox&) = delete;
    Mailbox& operator=(const Mailbox&) = delete;
    ~Mailbox() { clear(); }

    /// Until this is called, messages wait in the library.
    void open();
    /// The exception: it also takes messages from now until `end_send`, because the peer may be waiting for a send of
    /// its own. None of those is a call, since a peer cannot begin with calls before it has all of our messages.
    void begin_send();
    void end_send();
    /// Whether it is open, or has taken a message.
    bool is_used() const { return is_open_ || arriving_ || !messages_.empty(); }

    bool is_empty() const { return messages_.empty(); }
    /// The oldest message, or a null object.
    py::object take();
    /// Undoes the last `take`.
    void put_back(const py::bytes& message);
    void clear();
    WaitList& receivers() { return receivers_; }

private:
    void ask_for_messages();
    std::optional<std::span<std::byte>> place(std::size_t size);
    void on_message(const Error& error);
    bool has_room_for(std::size_t size) const;
    void set_held_bytes(std::size_t bytes);

    Endpoint endpoint_;
    WaitList receivers_;
    PlainRoomPtr plain_room_; ///< Null on the framed protocol.
    std::deque<py::object> messages_;
    py::object arriving_;
    std::size_t held_bytes_ = 0;
    std::size_t waiting_sends_ = 0;
    bool is_open_ = false;
    bool has_asked_ = false;
    bool is_paused_ = false;
};

} // namespace uvrdma::python
