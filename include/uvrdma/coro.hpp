#pragma once

// Endpoints and listeners whose operations are awaited. Each starts at the call, and follows its callback's rules.

#include <uvrdma/coro_task.hpp>
#include <uvrdma/uvrdma.hpp>

#include <deque>
#include <memory>

namespace uvrdma::detail {

/// Pairs what arrives with the coroutines that ask for it, each in order.
template <class T> class Handover {
public:
    using Finisher = typename coro::Pending<T>::Finisher;

    /// Lives in the callback that tells the end. If that is destroyed uncalled, no waiter is left hanging.
    class Closer {
    public:
        explicit Closer(std::shared_ptr<Handover> handover) : handover_(std::move(handover)) {}
        Closer(Closer&&) noexcept = default;
        ~Closer() {
            if (!handover_) return;
            if (!handover_->end_) handover_->end_ = {Errc::closed, "the session is gone"};
            std::exchange(handover_->waiters_, {});
        }

        void close(const Error& why) {
            handover_->end_ = why;
            while (handover_->has_waiter()) {
                try {
                    handover_->next_waiter()(why);
                } catch (const Error&) {
                    // It would abort what has ended already.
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
        if (!has_waiter()) return values_.push_back(std::move(value));
        next_waiter()(Error(), std::move(value));
    }

    void take(Finisher waiter) {
        if (values_.empty()) return end_ ? waiter(end_) : waiters_.push_back(std::move(waiter));
        waiter(Error(), std::move(values_.front()));
        values_.pop_front();
    }

private:
    Finisher next_waiter() {
        Finisher waiter(std::move(waiters_.front()));
        waiters_.pop_front();
        return waiter;
    }

    std::deque<T> values_;
    std::deque<Finisher> waiters_;
    Error end_;
};

} // namespace uvrdma::detail

namespace uvrdma::coro {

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
            [messages = Messages::Closer(messages_), ends = Ends::Closer(ends_)](const Error& error) mutable {
                const Error why = error ? error : Error(Errc::closed, "the endpoint is closed");
                messages.close(why);
                ends.close(why);
            });
    }

    /// See `uvrdma::Endpoint::send`.
    Pending<> send(Payload message) const {
        return Pending<>([&](auto done) { base().send(std::move(message), std::move(done)); });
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
        return Pending<>([&](auto done) { base().write(target, std::move(data), std::move(done)); });
    }
    /// See `uvrdma::Endpoint::write_and_notify`.
    Pending<> write_and_notify(const RemoteKey& target, Payload data, Payload notice) const {
        return Pending<>(
            [&](auto done) { base().write_and_notify(target, std::move(data), std::move(notice), std::move(done)); });
    }
    /// Reads all of `source` into a new buffer.
    Pending<Buffer> read(const RemoteKey& source) const {
        return Pending<Buffer>([&](auto done) { base().read(source, std::move(done)); });
    }
    /// Fills `target` from the start of `source`.
    Pending<> read(const RemoteKey& source, Borrowed<std::byte> target) const {
        return Pending<>([&](auto done) { base().read(source, target, std::move(done)); });
    }
    /// See `uvrdma::Endpoint::fetch_add`. Gives the old value.
    Pending<std::uint64_t> fetch_add(const RemoteKey& target, std::uint64_t amount) const {
        return Pending<std::uint64_t>([&](auto done) { base().fetch_add(target, amount, std::move(done)); });
    }
    /// See `uvrdma::Endpoint::compare_swap`. Gives the old value.
    Pending<std::uint64_t> compare_swap(const RemoteKey& target, std::uint64_t expected, std::uint64_t desired) const {
        return Pending<std::uint64_t>(
            [&](auto done) { base().compare_swap(target, expected, desired, std::move(done)); });
    }
    /// See `uvrdma::Endpoint::flush`.
    Pending<> flush() const {
        return Pending<>([&](auto done) { base().flush(std::move(done)); });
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
    using Messages = detail::Handover<Buffer>;
    using Ends = detail::Handover<bool>;
    using uvrdma::Endpoint::on_close;
    using uvrdma::Endpoint::pause;
    using uvrdma::Endpoint::resume;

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
            clients->put(Endpoint(client));
        };
        uvrdma::Listener::operator=(session.listen(address, on_endpoint, options));
        on_close([clients = Clients::Closer(clients_)]() mutable {
            clients.close({Errc::closed, "the listener is closed"});
        });
    }

    /// The next client.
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

} // namespace uvrdma::coro
