#pragma once

#include "endpoint/session_parts.hpp"
#include "net/host_watch.hpp"
#include "session/adapter_move/dead_ends.hpp"
#include "session/secret.hpp"
#include "transport/fabrics.hpp"
#include "transport/move_turns.hpp"

#include <uvrdma/options.hpp>

#include <list>

namespace uvrdma::detail {

/// What lies behind a Session: its members, its transports and what they share.
class SessionCore final : public Task, public std::enable_shared_from_this<SessionCore> {
public:
    /// Throws an Error for a bad secret, or a bad `UVRDMA_LOG`.
    SessionCore(uv_loop_t* loop, const SessionOptions& options, Fabrics::Maker make_fabric);

    const std::shared_ptr<Loop>& loop() const { return loop_; }
    const std::shared_ptr<KnownMemory>& memory() const { return memory_; }
    Budget& budget() { return budget_; }
    Members& members() { return members_; }
    Fabrics& fabrics() { return fabrics_; }
    SessionParts parts() { return {loop_, memory_, budget_, members_, tally_}; }
    /// Null if the session has none.
    const std::shared_ptr<Secret>& secret() const { return secret_; }
    /// Each role has its own, so that two sessions which call each other never wait in a circle.
    MoveTurns& move_turns(Role role) { return role == Role::client ? clients_moves_ : servers_moves_; }
    /// Only a server takes turns for a move to an adapter, and so paces its clients.
    MoveTurns& adapter_move_turns() { return adapter_moves_; }
    DeadEnds& dead_ends() { return dead_ends_; }
    bool has_moves() const { return clients_moves_.is_any_taken() || servers_moves_.is_any_taken(); }
    /// The counters of connections and their traffic. `counters` adds those of memory.
    SessionCounters& tally() { return tally_; }
    SessionCounters counters() const;

    /// It lasts for as long as someone keeps it.
    std::shared_ptr<HostWatch> host_watch();

    void close(Callback<void()> closed);
    void destroy() noexcept;

    void run() noexcept override;

private:
    static constexpr std::size_t max_local_moves = 32;
    // Queue pairs are made one after another, and the last client in line must not take the delay for silence.
    static constexpr std::size_t max_adapter_moves = 8;

    void release_resources();
    void leave_to_parent() noexcept;
    void abandon(const Members::List& members) noexcept;

    std::shared_ptr<Secret> secret_;
    SessionCounters tally_;
    Budget budget_; ///< That of `receive_budget`.
    std::shared_ptr<Loop> loop_;
    std::shared_ptr<KnownMemory> memory_ = std::make_shared<KnownMemory>();
    Fabrics fabrics_;
    MoveTurns clients_moves_{*loop_, max_local_moves};
    MoveTurns servers_moves_{*loop_, max_local_moves};
    MoveTurns adapter_moves_{*loop_, max_adapter_moves};
    DeadEnds dead_ends_;
    Members members_;
    std::weak_ptr<HostWatch> host_watch_;
    std::list<Callback<void()>> on_closed_;
    // These two are set only in a forked child that has destroyed the session.
    std::shared_ptr<SessionCore> self_;
    SessionCore* left_before_ = nullptr;
};

} // namespace uvrdma::detail
