#include "net/lookup.hpp"

#include "base/errors.hpp"
#include "base/forks.hpp"
#include "loop/thread_pool.hpp"
#include "net/resolver.hpp"

#include <map>
#include <set>

namespace uvrdma::detail {
namespace {

// A lookup joins a query of at most this age. If that has no answer after this time, the lookup moves to a newer one,
// because the name server may have come back. So a name that is never answered costs one thread in this time.
constexpr std::chrono::milliseconds query_sharing_time{250};
constexpr int max_running_queries = 4096;

} // namespace

/// One call of the resolver. Nothing can interrupt it, so it keeps its thread even when no lookup waits any more.
struct Lookup::Query {
    explicit Query(std::string its_host) : host(std::move(its_host)) {}

    void run() noexcept {
        // Even a blocking uv_getaddrinfo counts its request in a loop, and the user's belongs to another thread.
        uv_loop_t only_for_counting{};
        error = failure_of([&] { addresses = resolve(&only_for_counting, {host, 0}); });
    }

    const std::string host;
    const Clock::time_point began = Clock::now();
    // These belong to the thread until it has finished, and do not change afterwards.
    Error error;
    std::vector<Address> addresses;
    // `fork_mutex` guards these.
    std::set<Waker*> waiters;
    bool has_finished = false;
};

/// The process's running queries. `fork_mutex` guards all of this.
class Lookup::Queries {
public:
    static Queries& of_process() {
        static auto* const queries = new Queries; // never destroyed, because a thread may outlast `main`
        if (queries->forks_.has_forked()) queries->forget_parents_work();
        return *queries;
    }

    std::shared_ptr<Query> find_or_start(const std::string& host, Clock::time_point earliest) {
        const auto newest = newest_of_host_.find(host);
        const bool can_share = newest != newest_of_host_.end() && newest->second->began >= earliest;
        return can_share ? newest->second : start(host);
    }

private:
    void forget_parents_work() {
        newest_of_host_.clear();
        running_count_ = 0;
        forks_.reset();
    }

    std::shared_ptr<Query> start(const std::string& host) {
        if (running_count_ == max_running_queries) {
            throw Error(std::errc::resource_unavailable_try_again,
                        "this process has " + std::to_string(max_running_queries) +
                            " name lookups without an answer, and starts no more until one of them ends");
        }
        auto query = std::make_shared<Query>(host);
        start_thread("to look up the name", [this, query] {
            query->run();
            finish(query);
        });
        ++running_count_;
        newest_of_host_.insert_or_assign(host, query);
        return query;
    }

    void finish(const std::shared_ptr<Query>& query) {
        const std::lock_guard lock(fork_mutex());
        --running_count_;
        const auto newest = newest_of_host_.find(query->host);
        if (newest != newest_of_host_.end() && newest->second == query) newest_of_host_.erase(newest);
        query->has_finished = true;
        // This needs the lock for forks too: libuv 1.44 spins for ever on a handle that was forked in mid-wake.
        for (Waker* waiter : query->waiters) waiter->wake();
    }

    std::map<std::string, std::shared_ptr<Query>> newest_of_host_;
    int running_count_ = 0;
    ForkDetector forks_;
};

Lookup::Lookup(Loop& loop, HostAndPort name, Handler handler)
    : name_(std::move(name)), on_finished_(loop, [this, handler = std::move(handler)]() mutable { report(handler); }),
      // If no newer query can start, the older one is still a chance.
      patience_(loop, [this] { failure_of([this] { await_query_begun_since(began_); }); }) {
    await_query_begun_since(began_ - query_sharing_time);
    if (query_->began < began_) patience_.start(query_sharing_time);
}

Lookup::~Lookup() {
    const std::lock_guard lock(fork_mutex());
    query_->waiters.erase(&on_finished_);
}

void Lookup::await_query_begun_since(Clock::time_point earliest) {
    const std::lock_guard lock(fork_mutex());
    if (query_ && query_->has_finished) return;
    std::shared_ptr<Query> query = Queries::of_process().find_or_start(name_.host, earliest);
    query->waiters.insert(&on_finished_);
    if (query_) query_->waiters.erase(&on_finished_);
    query_ = std::move(query);
}

void Lookup::report(Handler& handler) const {
    std::unique_lock lock(fork_mutex());
    std::vector<Address> addresses;
    const Error error = query_->error ? query_->error : failure_of([&] { addresses = query_->addresses; });
    lock.unlock();
    for (Address& address : addresses) address = address.with_port(name_.port);
    handler(error, std::move(addresses));
}

} // namespace uvrdma::detail
