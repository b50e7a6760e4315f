#pragma once

#include "endpoint/connection.hpp"

namespace uvrdma::detail {

/// What lies behind a SessionTimer.
class UserTimer final : public Task, public Member, public std::enable_shared_from_this<UserTimer> {
public:
    /// An Error that escapes `done` aborts `connection`, which may be null.
    UserTimer(std::shared_ptr<Loop> loop, std::shared_ptr<Connection> connection, Completion done)
        : loop_(std::move(loop)), connection_(std::move(connection)), done_(std::move(done)) {}

    /// Throws only `std::bad_alloc`, and has then started nothing.
    void start(std::chrono::milliseconds delay);
    void set_referenced(bool is_referenced);

    void run() noexcept override;
    void close() noexcept override;
    void abandon() noexcept override { timer_.reset(); }
    void drop_callbacks() noexcept override { const Completion done = std::move(done_); }

private:
    void on_timer();

    std::shared_ptr<Loop> loop_;
    std::shared_ptr<Connection> connection_;
    Completion done_;
    std::unique_ptr<Timer> timer_;
    std::uint64_t deadline_ns_ = 0;
    bool is_cancelled_ = false;
};

} // namespace uvrdma::detail
