#pragma once

#include "loop/handles.hpp"
#include "memory/known_memory.hpp"
#include "memory/receive_budget.hpp"
#include "net/host_watch.hpp"
#include "transport/fabric.hpp"

#include <uvrdma/options.hpp>

#include <array>
#include <list>

namespace uvrdma::detail {

/// Something that a session owns until it has ended: a connection, a listener or an attempt to connect.
class Member {
public:
    /// Ends it gracefully. It leaves the session once its callbacks have run.
    virtual void close() noexcept = 0;
    /// The session is being destroyed: let go of the transport and of the session, and call nobody.
    virtual void abandon() noexcept = 0;
    /// Follows `abandon`. The destructors of the user's captures may do anything, so they come last.
    virtual void drop_callbacks() noexcept = 0;
    virtual void check_alive() {}

protected:
    ~Member() = default;

private:
    friend class SessionCore;
    std::optional<std::list<std::shared_ptr<Member>>::iterator> place_;
};

/// What lies behind a Session: its members, its transports and what they share.
class SessionCore final : public Task, public std::enable_shared_from_this<SessionCore> {
public:
    /// Makes a transport, or throws an Error that says why there is none.
    using FabricMaker = Callback<std::unique_ptr<Fabric>(Transport, Loop&, const SessionOptions&)>;

    SessionCore(uv_loop_t* loop, const SessionOptions& options, FabricMaker make_fabric);

    const std::shared_ptr<Loop>& loop() const { return loop_; }
    const std::shared_ptr<KnownMemory>& memory() const { return memory_; }
    ReceiveBudget& budget() { return budget_; }
    bool is_closing() const { return closing_; }

    /// Throws an Error if the transport is not available.
    Fabric& fabric(Transport transport);

    /// It lasts for as long as someone keeps it.
    std::shared_ptr<HostWatch> host_watch();

    void join(std::shared_ptr<Member> member);
    void leave(Member& member);
    /// Starts the keep-alive checks, which stop by themselves when no member is left.
    void keep_watch();

    void close(Callback<void()> closed);
    void destroy() noexcept;

    void run() noexcept override;

private:
    void check_members();
    void release_resources();

    SessionOptions options_;
    std::shared_ptr<Loop> loop_;
    std::shared_ptr<KnownMemory> memory_ = std::make_shared<KnownMemory>();
    FabricMaker make_fabric_;
    std::array<std::unique_ptr<Fabric>, 2> fabrics_;
    std::list<std::shared_ptr<Member>> members_;
    std::unique_ptr<Timer> keep_alive_;
    std::weak_ptr<HostWatch> host_watch_;
    ReceiveBudget budget_;
    std::list<Callback<void()>> on_closed_;
    bool closing_ = false;
};

} // namespace uvrdma::detail
