#pragma once

#include "loop/descriptor.hpp"
#include "loop/handles.hpp"

#include <list>

namespace uvrdma::detail {

/// Tells listeners when to look at the machine's addresses and RDMA devices again: a few times after the system
/// has reported a change, and now and then for changes that it does not report, as in a container.
class HostWatch {
public:
    /// Looks at the machine. Returns whether something is amiss that calls for another check soon.
    using Check = Callback<bool()>;

    /// The check is run again and again while this lives, for the first time in the loop's next turn.
    class Subscription {
    public:
        Subscription(std::shared_ptr<HostWatch> watch, Check check);
        Subscription(const Subscription&) = delete;
        Subscription& operator=(const Subscription&) = delete;
        ~Subscription();

    private:
        std::shared_ptr<HostWatch> watch_;
        std::list<Check>::iterator place_;
    };

    explicit HostWatch(Loop& loop);

private:
    struct Source {
        Descriptor socket;
        std::unique_ptr<Watcher> watcher;
    };

    void open_sources();
    void on_notice(Source& source);
    void schedule_checks();
    void run_due_checks();

    Loop& loop_;
    std::list<Check> checks_;    ///< The next one to run is first.
    std::size_t checks_due_ = 0; ///< How many of them this round has yet to run.
    std::list<Source> sources_;
    Timer timer_;
    std::chrono::milliseconds next_round_{}; ///< When all checks will be due again.
    std::chrono::milliseconds round_delay_;  ///< The time from that round to the one after it.
    bool is_scheduled_ = false;
};

} // namespace uvrdma::detail
