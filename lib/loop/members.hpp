#pragma once

#include "loop/handles.hpp"

#include <list>
#include <optional>

namespace uvrdma::detail {

/// Something that a session owns until it has ended: a connection, a listener, a group, a timer or an attempt to
/// connect.
class Member {
public:
    /// Ends it gracefully. It leaves the session once its callbacks have run.
    virtual void close() noexcept = 0;
    /// The session is being destroyed. The member must let go of the transport and of the session, and call nobody.
    virtual void abandon() noexcept = 0;
    /// Follows `abandon`. The destructors of the user's captures may do anything, so they come last.
    virtual void drop_callbacks() noexcept = 0;
    virtual void check_alive() {}

protected:
    ~Member() = default;

    bool holds_loop() const { return holds_loop_; }

private:
    friend class Members;
    std::optional<std::list<std::shared_ptr<Member>>::iterator> place_;
    bool holds_loop_ = false;
};

/// The members of one session. It keeps them alive, and runs their keep-alive checks.
class Members {
public:
    using List = std::list<std::shared_ptr<Member>>;

    /// `on_all_closed` runs when the last member leaves a session that is closing.
    Members(Loop& loop, std::chrono::milliseconds check_interval, Callback<void()> on_all_closed)
        : loop_(loop), check_interval_(check_interval), on_all_closed_(std::move(on_all_closed)) {
        loop.members_ = this;
    }

    const List& all() const { return members_; }
    List take_all() { return std::exchange(members_, {}); }

    /// A new member holds the loop.
    void join(std::shared_ptr<Member> member);
    void leave(Member& member);
    /// Sets whether `member` keeps `uv_run` from returning.
    void set_holding(Member& member, bool holds_loop);

    void mark_closing() { is_closing_ = true; }
    bool is_closing() const { return is_closing_; }
    bool are_all_closed() const { return is_closing_ && members_.empty(); }
    /// Throws an Error once the session is closing, since nothing new may start then.
    void require_open_session() const;

    /// Has `check_alive` called on every member after one interval, unless the interval is zero. A member that
    /// wants a further check calls this again, so the checks stop by themselves.
    void schedule_alive_check();
    void cancel_alive_check() { check_timer_.reset(); }

private:
    void check_all_alive();

    Loop& loop_;
    std::chrono::milliseconds check_interval_;
    Callback<void()> on_all_closed_;
    List members_;
    std::unique_ptr<Timer> check_timer_;
    bool is_closing_ = false;
};

} // namespace uvrdma::detail
