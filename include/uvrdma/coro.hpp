#pragma once

// Endpoints and listeners whose operations are awaited. An operation starts when it is called, and follows the same
// rules as its form with a callback.

#include <uvrdma/coro_pending.hpp>
#include <uvrdma/coro_task.hpp>
#include <uvrdma/uvrdma.hpp>

#include <algorithm>
#include <deque>
#include <memory>

namespace uvrdma::detail { // NOLINT(modernize-concat-nested-namespaces): Doxygen cannot read that form
inline namespace layout2 {

/// Hands arriving values to the coroutines that ask for them. The oldest value goes to the oldest waiter.
template <class T> class Handover {
public:
    using Finisher = typename coro::Pending<T>::Finisher;

    /// Lives in the callback that reports the end. If that callback is destroyed without being called, this
    /// abandons the waiters, so that their coroutines are freed.
    class Closer {
    public:
        explicit Closer(std::shared_ptr<Handover> handover) : handover_(std::move(handover)) {}
        Closer(Closer&&) noexcept = default;
        ~Closer() {
            if (!handover_) return;
            handover_->is_over_ = true;
            while (!handover_->waiters_.empty()) handover_->next_waiter();
        }

        /// Resumes every waiter with `why`. An error that then ends a detached task goes to `log`, unless it is
        /// the ordinary `Errc::closed`.
        template <class Log> void close(const Error& why, Log& log) {
            handover_->is_over_ = true;
            handover_->end_ = why;
            while (handover_->has_waiter()) {
                try {
                    handover_->next_waiter()(why);
                } catch (const Error& error) {
                    if (error != Errc::closed) log(error);
                } catch (const std::bad_alloc&) {
                    log(Error());
                }
            }
        }

    private:
        std::shared_ptr<Handover> handover_;
    };

    bool has_waiter() {
        while (!waiters_.empty() && !waiters_.front().is_wanted()) waiters_.pop_front();
        return !waiters_.empty();
    }

    void put(T value) {
        if (has_waiter()) {
            next_waiter()(Error(), std::move(value));
        } else {
            values_.push_back(std::move(value));
        }
    }

    void take(Finisher waiter) {
        if (!values_.empty()) {
            waiter(Error(), std::move(values_.front()));
            values_.pop_front();
        } else if (is_over_) {
            waiter(end_);
        } else {
            waiters_.push_back(std::move(waiter));
        }
    }

    bool is_over() const { return is_over_; }

    /// Drops the waiting values that are `is_stale`. To keep the cost low, it looks only when many wait, and at least
    /// twice as many as were left the last time.
    template <class IsStale> void drop_stale(const IsStale& is_stale) {
        if (values_.size() < std::max(few_values, 2 * size_after_dropping_)) return;
        std::erase_if(values_, is_stale);
        size_after_dropping_ = values_.size();
    }

private:
    static constexpr std::size_t few_values = 1024;

    Finisher next_waiter() {
        Finisher waiter(std::move(waiters_.front()));
        waiters_.pop_front();
        return waiter;
    }

    std::deque<T> values_;
    std::deque<Finisher> waiters_;
    std::size_t size_after_dropping_ = 0;
    Error end_; ///< It stays empty if the session was destroyed.
    bool is_over_ = false;
};

} // namespace layout2
} // namespace uvrdma::detail

namespace uvrdma::coro { // NOLINT(modernize-concat-nested-namespaces): Doxygen cannot read that form
inline namespace layout2 {

/// An endpoint whose operations are awaited. When it closes, its waiters are resumed with an `Error`:
/// `Errc::closed` after a graceful close. Dropping the handles closes nothing.
class Endpoint : public uvrdma::Endpoint {
public:
    /// Takes over the endpoint's messages and its `on_close`.
    explicit Endpoint(const uvrdma::Endpoint& endpoint) : uvrdma::Endpoint(endpoint) {
        endpoint.pause();
        endpoint.recv([endpoint, messages = messages_](Buffer message) {
            endpoint.pause();
            messages->put(std::move(message));
            if (messages->has_waiter()) endpoint.resume();
        });
        endpoint.on_close(
            [endpoint, messages = Messages::Closer(messages_), ends = Ends::Closer(ends_)](const Error& error) mutable {
                const Error why = error ? error : Error(Errc::closed, "the endpoint is closed");
                const auto log = [&](const Error& escaped) { detail::CoroutineAccess::log(endpoint, escaped); };
                messages.close(why, log);
                ends.close(why, log);
            });
    }

    /// See `uvrdma::Endpoint::send`.
    Pending<> send(Payload message) const {
        return Pending<>(base(), is_borrowed(message),
                         [&](auto done) { base().send(std::move(message), std::move(done)); });
    }
    /// The next message. While nobody waits for one, the sender is held back.
    Pending<Buffer> recv() const {
        return Pending<Buffer>([&](auto done) {
            messages_->take(std::move(done));
            if (messages_->has_waiter()) base().resume();
        });
    }
    /// See `uvrdma::Endpoint::write`.
    Pending<> write(const RemoteKey& target, Payload data) const {
        return Pending<>(base(), is_borrowed(data),
                         [&](auto done) { base().write(target, std::move(data), std::move(done)); });
    }
    /// See `uvrdma::Endpoint::write_and_notify`.
    Pending<> write_and_notify(const RemoteKey& target, Payload data, Payload notice) const {
        return Pending<>(base(), is_borrowed(data), [&](auto done) {
            base().write_and_notify(target, std::move(data), std::move(notice), std::move(done));
        });
    }
    /// Reads all of `source` into a new buffer.
    Pending<Buffer> read(const RemoteKey& source) const {
        return Pending<Buffer>(base(), false, [&](auto done) { base().read(source, std::move(done)); });
    }
    /// Fills `target` from the start of `source`.
    Pending<> read(const RemoteKey& source, Borrowed<std::byte> target) const {
        return Pending<>(base(), true, [&](auto done) { base().read(source, target, std::move(done)); });
    }
    /// See `uvrdma::Endpoint::fetch_add`. Gives the old value.
    Pending<std::uint64_t> fetch_add(const RemoteKey& target, std::uint64_t amount) const {
        return Pending<std::uint64_t>(base(), false,
                                      [&](auto done) { base().fetch_add(target, amount, std::move(done)); });
    }
    /// See `uvrdma::Endpoint::compare_swap`. Gives the old value.
    Pending<std::uint64_t> compare_swap(const RemoteKey& target, std::uint64_t expected, std::uint64_t desired) const {
        return Pending<std::uint64_t>(
            base(), false, [&](auto done) { base().compare_swap(target, expected, desired, std::move(done)); });
    }
    /// See `uvrdma::Endpoint::flush`.
    Pending<> flush() const {
        return Pending<>(base(), false, [&](auto done) { base().flush(std::move(done)); });
    }

    /// Waits for the end of the connection, and throws unless it was graceful.
    Task<> closed() const {
        try {
            co_await Pending<bool>([ends = ends_.get()](auto done) { ends->take(std::move(done)); });
        } catch (const Error& error) {
            if (error != Errc::closed) throw;
        }
    }

private:
    friend class Listener;
    using Messages = detail::Handover<Buffer>;
    using Ends = detail::Handover<bool>;
    using uvrdma::Endpoint::on_close;
    using uvrdma::Endpoint::pause;
    using uvrdma::Endpoint::resume;

    static bool is_borrowed(const Payload& payload) { return detail::CoroutineAccess::is_borrowed(payload); }
    const uvrdma::Endpoint& base() const { return *this; }

    std::shared_ptr<Messages> messages_ = std::make_shared<Messages>();
    std::shared_ptr<Ends> ends_ = std::make_shared<Ends>();
};

/// A listener whose clients are awaited. When it closes, its waiters are resumed with `Errc::closed`.
class Listener : public uvrdma::Listener {
public:
    /// Listens, as `Session::listen` does.
    Listener(Session& session, std::string_view address, const Options& options = {}) {
        const auto on_endpoint = [clients = clients_](const uvrdma::Endpoint& client) {
            clients->drop_stale([](const Endpoint& waiting) { return waiting.ends_->is_over(); });
            clients->put(Endpoint(client));
        };
        uvrdma::Listener::operator=(session.listen(address, on_endpoint, options));
        on_close([clients = Clients::Closer(clients_), log = detail::CoroutineAccess::log_writer(session)]() mutable {
            clients.close({Errc::closed, "the listener is closed"}, log);
        });
    }

    /// The next client. Once 1,024 wait, those that have left with nothing to be read are forgotten.
    Pending<Endpoint> accept() const {
        return Pending<Endpoint>([&](auto done) { clients_->take(std::move(done)); });
    }

private:
    using Clients = detail::Handover<Endpoint>;
    using uvrdma::Listener::on_close;

    std::shared_ptr<Clients> clients_ = std::make_shared<Clients>();
};

/// Connects, as `Session::connect` does.
inline Pending<Endpoint> connect(Session& session, std::string_view address, const Options& options) {
    return Pending<Endpoint>([&](auto done) { session.connect(address, std::move(done), options); });
}

/// The same, with the default options.
inline Pending<Endpoint> connect(Session& session, std::string_view address) {
    return connect(session, address, {}); // not a default argument: GCC 12 mishandles one inside co_await
}

} // namespace layout2
} // namespace uvrdma::coro

/// @cond
template <> struct std::hash<uvrdma::coro::Endpoint> : std::hash<uvrdma::Endpoint> {};
/// @endcond
