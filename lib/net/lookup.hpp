#pragma once

#include "loop/handles.hpp"
#include "net/address.hpp"

#include <uvrdma/error.hpp>

#include <chrono>
#include <vector>

namespace uvrdma::detail {

/// Looks up a host name on another thread. Destroying it cancels the lookup, and does not wait for that thread.
/// It never waits for the lookup of another name. Lookups of one name that begin at about the same time share a thread.
class Lookup {
public:
    using Handler = Callback<void(const Error&, std::vector<Address>)>;

    /// Throws an Error if there is no thread to do it.
    Lookup(Loop& loop, HostAndPort name, Handler handler);
    Lookup(const Lookup&) = delete;
    Lookup& operator=(const Lookup&) = delete;
    ~Lookup();

private:
    using Clock = std::chrono::steady_clock;
    struct Query;
    class Queries;

    void await_query_begun_since(Clock::time_point earliest);
    void report(Handler& handler) const;

    HostAndPort name_;
    Clock::time_point began_ = Clock::now();
    std::shared_ptr<Query> query_;
    Waker on_finished_;
    Timer patience_; ///< Runs while it relies on a query that is older than itself.
};

} // namespace uvrdma::detail
