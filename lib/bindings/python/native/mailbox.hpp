#pragma once

#include "waiting.hpp"

namespace uvrdma::python {

/// An endpoint's messages that have arrived in `bytes` objects, and wait for a task.
/// It holds one message, or as many small ones as fit its limit. Beyond that the endpoint pauses.
class Mailbox : public std::enable_shared_from_this<Mailbox> {
public:
    Mailbox(const DriverPtr& driver, Endpoint endpoint);

    /// Until this is called, messages wait in the library.
    void open();
    bool is_open() const { return is_open_; }

    /// The oldest message, or a null object.
    py::object take();
    void clear();
    WaitList& receivers() const { return *receivers_; }

private:
    std::optional<std::span<std::byte>> place(std::size_t size);
    void on_message(const Error& error);

    Endpoint endpoint_;
    std::shared_ptr<WaitList> receivers_;
    std::deque<py::object> messages_;
    py::object arriving_;
    std::size_t held_bytes_ = 0;
    bool is_open_ = false;
    bool is_paused_ = false;
};

} // namespace uvrdma::python
