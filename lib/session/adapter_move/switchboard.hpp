#pragma once

#include "loop/handles.hpp"
#include "protocol/hello.hpp"
#include "transport/fabric.hpp"

#include <list>
#include <map>
#include <mutex>

namespace uvrdma::detail {

/// Knows where a listener has adapters, and puts the requests that invited clients make there through to their moves.
/// Those may run in a share, so any thread may call it.
class Switchboard {
public:
    using Requests = std::list<std::unique_ptr<Incoming>>;

    /// Where the requests for one invitation wait, while this lives.
    class Invitee {
    public:
        /// `wake` runs on `loop` when a request has come. Throws an Error.
        Invitee(std::shared_ptr<Switchboard> board, std::string id, Loop& loop, Callback<void()> wake);
        Invitee(const Invitee&) = delete;
        Invitee& operator=(const Invitee&) = delete;
        ~Invitee();

        Requests take_requests();

    private:
        friend class Switchboard;

        std::shared_ptr<Switchboard> board_;
        std::string id_;
        const Loop& loop_;
        Waker waker_;
        Requests requests_;
    };

    struct Adapters {
        std::vector<Address> addresses;
        std::string why_none; ///< For a client to read.
    };

    void set_adapters(Adapters adapters);
    Adapters adapters();

    /// Returns whether `request` is for a move, and has then taken or answered it. The application hears of neither,
    /// since the client may mean another host that has the same address. Throws an Error.
    bool try_take(std::unique_ptr<Incoming>& request, const Loop& listeners_loop);

private:
    std::mutex mutex_;
    Adapters adapters_;
    std::map<std::string, Invitee*> invitees_; ///< By the id of the invitation.
};

/// Rejects a request for the new link of a move.
void reject_invited(Incoming& request, protocol::Verdict verdict, std::string_view why);

} // namespace uvrdma::detail
