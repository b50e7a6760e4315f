#pragma once

#include "base/errors.hpp"
#include "session/distributor.hpp"
#include "session/handshake.hpp"

#include <list>

namespace uvrdma::detail {

class Acceptor;
class Reception;

/// The callback that a client was accepted with. A failure reaches it through this task, which is made in advance,
/// because a handshake can fail inside a call, and with no memory left.
class AcceptCallback final : public Task, public std::enable_shared_from_this<AcceptCallback> {
public:
    using Done = Callback<void(const Error&, Endpoint)>;

    AcceptCallback(Loop& loop, Done done) : loop_(loop), done_(std::move(done)) { loop.prepare_scheduling(); }

    void succeed(const Endpoint& client) { done_({}, client); }
    void fail_soon(const Error& error) {
        error_ = error;
        loop_.schedule(*this);
    }

    void run() noexcept override {
        if (const Error escaped = failure_of([this] { done_(error_, {}); })) loop_.log(escaped);
    }

private:
    Loop& loop_;
    Done done_;
    Error error_;
};

/// What lies behind a Request: a client, from its request until its endpoint goes to the user.
struct Applicant final : Task, WaitingRoom::Guest, std::enable_shared_from_this<Applicant> {
    void run() noexcept override;
    /// The listener holds the loop for it, or lets it end.
    bool is_in_background() const override { return true; }
    void on_sent_away(WaitingRoom::Cause cause) noexcept override;
    bool has_news() const override { return is_due || (handshake && handshake->waits_for_turn()); }
    bool holds_memory() const override { return handshake != nullptr; }

    // These two are null once it is over.
    Acceptor* acceptor = nullptr;
    Reception* reception = nullptr;
    std::weak_ptr<Loop> loop;
    std::list<std::shared_ptr<Applicant>>::iterator place;
    Address peer;
    std::string private_data;
    ArrivalPtr arrival;                       ///< Until it is answered.
    ArrivalPtr postponed;                     ///< While it is accepted, but waits for memory that others hold.
    std::unique_ptr<Handshake> handshake;     ///< Once it is accepted.
    std::shared_ptr<AcceptCallback> callback; ///< If it is set, it takes the place of the listener's.
    bool has_keys = false;                    ///< They are this session's, so no share can serve it.
    bool is_due = false;                      ///< Its handshake waits for this task to run.
};

/// For a call that needs a client who has no answer yet.
inline Error too_late_for_client() {
    return {Errc::closed, "the client has been answered, or has gone"};
}

} // namespace uvrdma::detail
