#pragma once

#include "loop/descriptor.hpp"
#include "loop/handles.hpp"

#include <list>

namespace uvrdma::detail {

/// Tells listeners when to look at the machine's addresses and RDMA devices again: a few times after the system
/// has reported a change, and now and then for changes that it does not report, as in a container.
class HostWatch {
public:
    /// Looks, and returns whether something is amiss that calls for another look soon.
    using Look = Callback<bool()>;

    /// Its first look comes in the loop's next turn.
    class Subscription {
    public:
        Subscription(std::shared_ptr<HostWatch> watch, Look look);
        Subscription(const Subscription&) = delete;
        Subscription& operator=(const Subscription&) = delete;
        ~Subscription();

    private:
        std::shared_ptr<HostWatch> watch_;
        std::list<Look>::iterator place_;
    };

    explicit HostWatch(Loop& loop);

private:
    struct Source {
        Descriptor socket;
        std::unique_ptr<Watcher> watcher;
    };

    void open_sources();
    void on_notice(Source& source);
    void look_soon();
    void look();

    Loop& loop_;
    std::list<Look> looks_;     ///< In the order of their turns.
    std::size_t looks_due_ = 0; ///< Counted from the first.
    std::list<Source> sources_;
    Timer timer_;
    std::chrono::milliseconds next_round_{}; ///< When all will be due.
    std::chrono::milliseconds delay_;        ///< From that round to the one after it.
    bool is_due_ = false;
};

} // namespace uvrdma::detail
