#pragma once

// Endpoints and listeners whose operations are awaited. An operation starts when it is called, and follows the same
// rules as its form with a callback.

#include <uvrdma/coro_arguments.hpp>
#include <uvrdma/coro_messages.hpp>
#include <uvrdma/coro_task.hpp>
#include <uvrdma/coro_waiting.hpp>
#include <uvrdma/uvrdma.hpp>

#include <algorithm>
#include <memory>

namespace uvrdma::coro {

/// An endpoint whose operations are awaited. When it closes, its waiters are resumed with an `Error`:
/// `Errc::closed` after a graceful close. Dropping the handles closes nothing.
class Endpoint : public uvrdma::Endpoint {
public:
    /// Takes over the endpoint's messages and its `on_close`.
    explicit Endpoint(const uvrdma::Endpoint& endpoint) : uvrdma::Endpoint(endpoint) {
        endpoint.recv({});
        endpoint.on_close(
            [endpoint, messages = Messages::Closer(messages_), ends = Ends::Closer(ends_)](const Error& error) mutable {
                const Error why = error ? error : Error(Errc::closed, "the endpoint is closed");
                const auto log = [&](const Error& escaped) { detail::CoroutineAccess::log(endpoint, escaped); };
                const bool is_heard = messages.is_awaited() || ends.is_awaited();
                if (!is_heard && endpoint.has_unconfirmed_work()) endpoint.log_unheard_end();
                messages.close(why, log);
                ends.close(why, log);
            });
    }

    /// See `uvrdma::Endpoint::send`. If the connection has ended and messages still wait, the first 16 sends after each
    /// message do not throw, but are dropped with a line in the log. So a loop that answers gets every message.
    Pending<> send(Payload message) const { return start_send(message); }
    /// Sends a copy of the `size` bytes at `data`.
    Pending<> send(detail::ByteOrVoid auto* data, detail::ByteCount auto size) const {
        return send(Payload(data, size));
    }
    /// Sends the parts of a `gather` as one message.
    template <class Parts, bool Lends> Pending<> send(Gather<Parts, Lends> message) const {
        return start_send(message);
    }
    /// The next message. While nobody waits for one, the sender is held back.
    Pending<Buffer> recv() const {
        Pending<Buffer> next(base(), false,
                             [&](auto done) { messages_->await(base(), detail::MessageWaiter(std::move(done))); });
        next.only_waits_ = true;
        // After a timeout, the message stays in the endpoint, where a `Stream` or a `Calls` would look for it.
        next.cancel_ = [endpoint = base(), messages = messages_] {
            if (!messages->has_waiter()) endpoint.pause();
        };
        return next;
    }
    /// Receives the next message into `memory`, and gives the part that it fills. It takes its turn among the calls
    /// of `recv`. Too little memory ends the connection, and throws `std::errc::message_size`.
    Pending<std::span<std::byte>> recv_into(Borrowed<std::byte> memory) const {
        Pending<std::span<std::byte>> next(base(), true, [&](auto done) {
            messages_->await(base(), detail::MessageWaiter({std::move(done), memory.bytes, base()}));
        });
        next.only_waits_ = true;
        return next;
    }
    /// See `uvrdma::Endpoint::write`.
    Pending<> write(const RemoteKey& target, Payload data) const {
        return Pending<>(base(), is_borrowed(data),
                         [&](auto done) { base().write(target, std::move(data), std::move(done)); });
    }
    /// Writes a copy of the `size` bytes at `data`.
    Pending<> write(const RemoteKey& target, detail::ByteOrVoid auto* data, detail::ByteCount auto size) const {
        return write(target, Payload(data, size));
    }
    /// Writes the parts of a `gather`, one behind the other.
    template <class Parts, bool Lends> Pending<> write(const RemoteKey& target, Gather<Parts, Lends> data) const {
        return Pending<>(base(), is_borrowed(data),
                         [&](auto done) { base().write(target, std::move(data), std::move(done)); });
    }
    /// See `uvrdma::Endpoint::write_and_notify`.
    Pending<> write_and_notify(const RemoteKey& target, Payload data, Payload notice) const {
        return Pending<>(base(), is_borrowed(data), [&](auto done) {
            base().write_and_notify(target, std::move(data), std::move(notice), std::move(done));
        });
    }
    /// The same for the parts of a `gather`.
    template <class Parts, bool Lends>
    Pending<> write_and_notify(const RemoteKey& target, Gather<Parts, Lends> data, Payload notice) const {
        return Pending<>(base(), is_borrowed(data), [&](auto done) {
            base().write_and_notify(target, std::move(data), std::move(notice), std::move(done));
        });
    }
    /// See `uvrdma::Endpoint::write_many`.
    template <class Byte>
    Pending<> write_many(const RemoteKey& target, Borrowed<Byte> source, std::span<const Segment> segments) const {
        return Pending<>(base(), true,
                         [&](auto done) { base().write_many(target, source, segments, std::move(done)); });
    }
    /// Reads all of `source` into a new buffer.
    Pending<Buffer> read(const RemoteKey& source) const {
        return Pending<Buffer>(base(), false, [&](auto done) { base().read(source, std::move(done)); });
    }
    /// Fills `target` from the start of `source`.
    Pending<> read(const RemoteKey& source, Borrowed<std::byte> target) const {
        return Pending<>(base(), true, [&](auto done) { base().read(source, target, std::move(done)); });
    }
    /// See `uvrdma::Endpoint::read_many`.
    Pending<> read_many(const RemoteKey& source, Borrowed<std::byte> target, std::span<const Segment> segments) const {
        return Pending<>(base(), true, [&](auto done) { base().read_many(source, target, segments, std::move(done)); });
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
    UVRDMA_INLINE_COROUTINE Task<> closed() const {
        try {
            co_await detail::PendingAccess::start_waiting<bool>(
                [ends = ends_.get()](auto done) { ends->take(std::move(done)); });
        } catch (const Error& error) {
            if (error != Errc::closed) throw;
        }
    }

    /// @cond
    template <class...>
    Pending<> send(...) const UVRDMA_REFUSE("use co_await send(data), with no callback. " UVRDMA_ABOUT_DATA);
    template <class...>
    Pending<> write(...) const
        UVRDMA_REFUSE("the key comes first: co_await write(key, data), with no callback. " UVRDMA_ABOUT_DATA);
    template <class...>
    Pending<> write_and_notify(...) const
        UVRDMA_REFUSE("use co_await write_and_notify(key, data, notice). " UVRDMA_ABOUT_DATA);
    template <class...>
    Pending<Buffer> read(...) const
        UVRDMA_REFUSE("use co_await read(key) or co_await read(key, borrow(memory)). " UVRDMA_ABOUT_READS);
    /// @endcond

private:
    friend class Listener;
    using Messages = detail::MessageHandover;
    using Ends = detail::Handover<bool>;
    using uvrdma::Endpoint::on_close;
    using uvrdma::Endpoint::pause;
    using uvrdma::Endpoint::resume;

    static bool is_borrowed(const Payload& payload) { return detail::CoroutineAccess::is_borrowed(payload); }
    template <class Parts, bool Lends> static bool is_borrowed(const Gather<Parts, Lends>& gathered) {
        return std::ranges::any_of(gathered.parts, detail::CoroutineAccess::is_borrowed);
    }
    const uvrdma::Endpoint& base() const { return *this; }

    template <class Message> Pending<> start_send(Message& message) const {
        Pending<> sent(base(), is_borrowed(message),
                       [&](auto done) { base().send(std::move(message), std::move(done)); });
        sent.is_answer_ = messages_->count_answer();
        return sent;
    }

    /// Only the handles own it. Once they are gone, nobody can ask for a message any more.
    std::shared_ptr<const bool> reader_ = std::make_shared<bool>();
    std::shared_ptr<Messages> messages_ = std::make_shared<Messages>(reader_);
    std::shared_ptr<Ends> ends_ = std::make_shared<Ends>();
};

/// A listener whose clients are awaited. When it closes, its waiters are resumed with `Errc::closed`.
class Listener : public uvrdma::Listener {
public:
    /// Listens, as `Session::listen` does.
    template <detail::Is<Options> Given> Listener(Session& session, std::string_view address, Given&& options) {
        detail::check_named_options<Given>();
        listen(session, address, options);
    }
    /// The same, with no options, or with options in braces.
    Listener(Session& session, std::string_view address, const detail::OptionsArgument& options = {}) {
        listen(session, address, options);
    }

    /// The next client. Once 1,024 wait, those that have left with nothing to be read are forgotten.
    Pending<Endpoint> accept() const {
        return detail::PendingAccess::start_waiting<Endpoint>([&](auto done) { clients_->take(std::move(done)); });
    }

private:
    using Clients = detail::Handover<Endpoint>;
    using uvrdma::Listener::on_close;

    void listen(Session& session, std::string_view address, const Options& options) {
        const auto on_endpoint = [clients = clients_](const uvrdma::Endpoint& client) {
            clients->drop_stale([](const Endpoint& waiting) { return waiting.ends_->is_over(); });
            clients->put(Endpoint(client));
        };
        uvrdma::Listener::operator=(session.listen(address, on_endpoint, options));
        on_close([clients = Clients::Closer(clients_), log = detail::CoroutineAccess::log_writer(session)]() mutable {
            clients.close({Errc::closed, "the listener is closed"}, log);
        });
    }

    std::shared_ptr<Clients> clients_ = std::make_shared<Clients>();
};

/// Connects, as `Session::connect` does.
template <detail::Is<Options> Given>
Pending<Endpoint> connect(Session& session, std::string_view address, Given&& options,
                          detail::CallbackArgument<std::string(const KeySource&)> make_private_data = {}) {
    detail::check_named_options<Given>();
    return detail::PendingAccess::start_cancellable<Endpoint>(
        [&](auto done) { return session.connect(address, std::move(done), options, std::move(make_private_data)); });
}

/// The same, with no options, or with options in braces: `{.timeout = 2s}`.
inline Pending<Endpoint> connect(Session& session, std::string_view address,
                                 const detail::OptionsArgument& options = {},
                                 detail::CallbackArgument<std::string(const KeySource&)> make_private_data = {}) {
    const Options& named = options;
    return connect<const Options&>(session, address, named, std::move(make_private_data));
}

} // namespace uvrdma::coro

/// @cond
template <> struct std::hash<uvrdma::coro::Endpoint> : std::hash<uvrdma::Endpoint> {};
/// @endcond
