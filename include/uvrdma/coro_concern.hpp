#pragma once

// How <uvrdma/coro.hpp> decides which connection a task's failure concerns.

#include <uvrdma/endpoint.hpp>

#include <utility>

namespace uvrdma::detail {

/// What an operation does with its endpoint, if it has one.
struct Use {
    Endpoint endpoint{};
    bool is_client = false; ///< A listener has accepted it.
    bool receives = false;
    bool is_shared = false; ///< Another layer has it. Calls fail one by one, so no task's failure ends it.
};

/// What an awaited operation throws.
struct FailedOperation : Error {
    FailedOperation(const Error& error, Use its_use, bool only_waited)
        : Error(error), use(std::move(its_use)), is_lost_work(!only_waited) {}

    Use use;
    bool is_lost_work; ///< Even as `Errc::closed`. A wait for a message, a client or room loses nothing.
};

/// Finds the one connection that a task serves, from its arguments and from all that it awaits. Which callback
/// resumed the task last says nothing about that.
class Concern {
public:
    void add_argument(const Use& use) {
        if (!use.is_client || use.is_shared) return;
        if (client_arguments_ == 0) served_ = use;
        ++client_arguments_;
    }
    /// The call fails when the task drops it, which tells its caller.
    void add_call_argument() { serves_call_ = true; }

    void add(const Use& use) {
        const int former_rank = rank_of(served_);
        if (use.endpoint == served_.endpoint) {
            served_.receives |= use.receives;
            served_.is_shared |= use.is_shared;
        } else if (client_arguments_ != 1 && !use.is_shared) {
            if (rank_of(use) == former_rank) has_equals_ = true;
            if (rank_of(use) > former_rank) served_ = use;
        }
        if (rank_of(served_) > former_rank) has_equals_ = false;
    }

    /// For a task that this one has awaited.
    void add(const Concern& inner) {
        if (inner.serves_call_) return;
        add(inner.served_);
        if (!inner.serves_one() && rank_of(inner.served_) == rank_of(served_)) has_equals_ = true;
    }

    /// The endpoint to abort, which may be empty. `failed` is null if the task has made the error itself.
    Endpoint endpoint_for(const FailedOperation* failed) const {
        if (serves_call_) return {};
        if (failed && is_end_of_listener(*failed) && client_arguments_ == 0) return {};
        if (serves_one()) return unless_shared(served_);
        return failed ? unless_shared(failed->use) : Endpoint();
    }

private:
    static int rank_of(const Use& use) { return (use.is_client ? 2 : 0) + (use.receives ? 1 : 0); }
    static Endpoint unless_shared(const Use& use) { return use.is_shared ? Endpoint() : use.endpoint; }
    /// A loop that has greeted a client and passed it on ends in this way.
    static bool is_end_of_listener(const FailedOperation& failed) {
        return failed == Errc::closed && !failed.is_lost_work && failed.use.endpoint == Endpoint();
    }

    bool serves_one() const { return client_arguments_ > 0 || (rank_of(served_) > 0 && !has_equals_); }

    Use served_; ///< The first of the highest rank.
    int client_arguments_ = 0;
    bool has_equals_ = false;
    bool serves_call_ = false;
};

/// While one exists, what is destroyed is lost to the program, as when an exception unwinds the stack.
class Discarding {
public:
    Discarding() noexcept { ++count_; }
    Discarding(const Discarding&) = delete;
    Discarding& operator=(const Discarding&) = delete;
    ~Discarding() { --count_; }

    /// Grows with each of these, and with each exception in flight.
    static int depth() noexcept { return count_ + std::uncaught_exceptions(); }

private:
    static inline thread_local int count_ = 0;
};

} // namespace uvrdma::detail
