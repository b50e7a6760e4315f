#pragma once

// Endpoints and listeners whose operations are awaited. An operation starts when it is called, and follows the same
// rules as its form with a callback.

#include <uvrdma/coro_arguments.hpp>
#include <uvrdma/coro_layer.hpp>
#include <uvrdma/coro_task.hpp>
#include <uvrdma/coro_waiting.hpp>
#include <uvrdma/uvrdma.hpp>

#include <algorithm>
#include <deque>
#include <memory>

namespace uvrdma::detail {
struct Connecting;
} // namespace uvrdma::detail

namespace uvrdma::coro {

class Calls;

/// An endpoint whose operations are awaited. When it closes, its waiters are resumed with an `Error`:
/// `Errc::closed` after a graceful close.
///
/// Dropping the handles closes nothing. But one that comes from `connect` or `accept` is ended if its last
/// `coro::Endpoint` is destroyed by an exception, with a task that has failed, or in a result that nobody takes. It
/// still sends what is queued, and the peer then gets an error.
class Endpoint : public uvrdma::Endpoint {
public:
    /// Takes over the endpoint's messages. Its `on_close` stays yours, and runs after the waiters have been resumed.
    explicit Endpoint(const uvrdma::Endpoint& endpoint) : uvrdma::Endpoint(endpoint) {
        endpoint.recv({});
        layering::LayerAccess::attach(endpoint, layer_);
    }

    /// See `uvrdma::Endpoint::send`. If the connection has ended and messages still wait, the first 16 sends after each
    /// message do not throw, but are dropped with a line in the log. So a loop that answers gets every message.
    Pending<> send(Payload message) const { return start_send(message); }
    /// Sends a copy of the `size` bytes at `data`.
    Pending<> send(detail::BytePointer data, detail::ByteSize<> size) const {
        return send(Payload(data.value, size.value));
    }
    /// Sends the parts of a `gather` as one message.
    template <class Parts, bool Lends> Pending<> send(Gather<Parts, Lends> message) const {
        return start_send(message);
    }
    /// The next message. While nobody waits for one, the sender is held back.
    Pending<Buffer> recv() const {
        detail::CoroutineLayer::Turn turn = 0;
        Pending<Buffer> next = start_receiving<Buffer>(
            false, [&](auto done) { turn = layer_->await_message(detail::MessageWaiter(std::move(done))); });
        next.give_back_ = [layer = layer_, turn](Buffer message) { layer->keep_unclaimed(turn, std::move(message)); };
        next.cancel_ = [layer = layer_] { layer->pause_unless_awaited(); };
        return next;
    }
    /// Receives the next message into `memory`, and gives the part that it fills. It takes its turn among the calls
    /// of `recv`. Too little memory ends the connection, and throws `std::errc::message_size`.
    Pending<std::span<std::byte>> recv_into(Borrowed<std::byte> memory) const {
        return start_receiving<std::span<std::byte>>(true, [&](auto done) {
            layer_->await_message(detail::MessageWaiter({std::move(done), memory.bytes, base()}));
        });
    }
    /// See `uvrdma::Endpoint::write`.
    Pending<> write(const RemoteKey& target, Payload data) const {
        return Pending<>(awaited_use(), is_borrowed(data),
                         [&](auto done) { base().write(target, std::move(data), std::move(done)); });
    }
    /// Writes a copy of the `size` bytes at `data`.
    Pending<> write(const RemoteKey& target, detail::BytePointer data, detail::ByteSize<> size) const {
        return write(target, Payload(data.value, size.value));
    }
    /// Writes the parts of a `gather`, one behind the other.
    template <class Parts, bool Lends> Pending<> write(const RemoteKey& target, Gather<Parts, Lends> data) const {
        return Pending<>(awaited_use(), is_borrowed(data),
                         [&](auto done) { base().write(target, std::move(data), std::move(done)); });
    }
    /// See `uvrdma::Endpoint::write_and_notify`.
    Pending<> write_and_notify(const RemoteKey& target, Payload data, Payload notice) const {
        return Pending<>(awaited_use(), is_borrowed(data), [&](auto done) {
            base().write_and_notify(target, std::move(data), std::move(notice), std::move(done));
        });
    }
    /// The same for the parts of a `gather`.
    template <class Parts, bool Lends>
    Pending<> write_and_notify(const RemoteKey& target, Gather<Parts, Lends> data, Payload notice) const {
        return Pending<>(awaited_use(), is_borrowed(data), [&](auto done) {
            base().write_and_notify(target, std::move(data), std::move(notice), std::move(done));
        });
    }
    /// See `uvrdma::Endpoint::write_many`.
    template <class Byte>
    Pending<> write_many(const RemoteKey& target, Borrowed<Byte> source, std::span<const Segment> segments) const {
        return Pending<>(awaited_use(), true,
                         [&](auto done) { base().write_many(target, source, segments, std::move(done)); });
    }
    /// Reads all of `source` into a new buffer.
    Pending<Buffer> read(const RemoteKey& source) const {
        return Pending<Buffer>(awaited_use(), false, [&](auto done) { base().read(source, std::move(done)); });
    }
    /// Fills `target` from the start of `source`.
    Pending<> read(const RemoteKey& source, Borrowed<std::byte> target) const {
        return Pending<>(awaited_use(), true, [&](auto done) { base().read(source, target, std::move(done)); });
    }
    /// See `uvrdma::Endpoint::read_many`.
    Pending<> read_many(const RemoteKey& source, Borrowed<std::byte> target, std::span<const Segment> segments) const {
        return Pending<>(awaited_use(), true,
                         [&](auto done) { base().read_many(source, target, segments, std::move(done)); });
    }
    /// See `uvrdma::Endpoint::fetch_add`. Gives the old value.
    Pending<std::uint64_t> fetch_add(const RemoteKey& target, std::uint64_t amount) const {
        return Pending<std::uint64_t>(awaited_use(), false,
                                      [&](auto done) { base().fetch_add(target, amount, std::move(done)); });
    }
    /// See `uvrdma::Endpoint::compare_swap`. Gives the old value.
    Pending<std::uint64_t> compare_swap(const RemoteKey& target, std::uint64_t expected, std::uint64_t desired) const {
        return Pending<std::uint64_t>(
            awaited_use(), false, [&](auto done) { base().compare_swap(target, expected, desired, std::move(done)); });
    }
    /// See `uvrdma::Endpoint::flush`.
    Pending<> flush() const {
        return Pending<>(awaited_use(), false, [&](auto done) { base().flush(std::move(done)); });
    }
    /// See `uvrdma::Endpoint::drain`. A loop that answers each message and then drains gets them all, as with `send`.
    Pending<> drain() const {
        Pending<> room = detail::PendingAccess::start_waiting<void>(awaited_use(),
                                                                    [&](auto done) { base().drain(std::move(done)); });
        room.is_answer_ = layer_->count_answer();
        return room;
    }

    /// Waits for the end of the connection, and throws unless it was graceful. It ends at once if a `Stream` or a
    /// `Calls` has taken the endpoint.
    UVRDMA_INLINE_COROUTINE Task<> closed() const {
        if (layer_->is_detached()) co_return;
        Pending<> end = detail::PendingAccess::start_waiting<void>(
            awaited_use(), [this](auto done) { layer_->await_end(std::move(done)); });
        co_await end;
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
    friend class Calls;
    friend class Listener;
    friend struct detail::CoroutineAccess;
    friend struct detail::Connecting;
    using uvrdma::Endpoint::pause;
    using uvrdma::Endpoint::resume;

    /// For an endpoint that `connect` or `accept` has just been given.
    static Endpoint owning(const uvrdma::Endpoint& endpoint) {
        Endpoint made(endpoint);
        made.reader_->own(endpoint);
        return made;
    }

    static bool is_borrowed(const Payload& payload) { return detail::CoroutineAccess::is_borrowed(payload); }
    template <class Parts, bool Lends> static bool is_borrowed(const Gather<Parts, Lends>& gathered) {
        return std::ranges::any_of(gathered.parts, detail::CoroutineAccess::is_borrowed);
    }
    const uvrdma::Endpoint& base() const { return *this; }
    detail::Use awaited_use() const {
        if (!layer_) return {}; // it has been moved from
        detail::Use use = detail::CoroutineAccess::plain_use(base());
        use.is_shared = layer_->is_detached();
        return use;
    }

    template <class T, class Start> Pending<T> start_receiving(bool lends_memory, const Start& start) const {
        Pending<T> next(awaited_use(), lends_memory, start);
        next.use_.receives = true;
        next.only_waits_ = true;
        return next;
    }

    template <class Message> Pending<> start_send(Message& message) const {
        Pending<> sent(awaited_use(), is_borrowed(message),
                       [&](auto done) { base().send(std::move(message), std::move(done)); });
        sent.is_answer_ = layer_->count_answer();
        return sent;
    }

    std::shared_ptr<detail::Reader> reader_ = std::make_shared<detail::Reader>();
    std::shared_ptr<detail::CoroutineLayer> layer_ = std::make_shared<detail::CoroutineLayer>(base(), reader_);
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
        return detail::PendingAccess::start_waiting<Endpoint>({}, [&](auto done) {
            if (!backlog_->clients.empty()) {
                done(Error(), std::move(backlog_->clients.front()));
                backlog_->clients.pop_front();
            } else if (const auto acceptors = acceptors_.lock()) {
                acceptors->add(std::move(done));
            } else {
                done(closed_error());
            }
        });
    }

private:
    using Acceptors = detail::Waiters<Pending<Endpoint>::Finisher>;
    using uvrdma::Listener::on_close;

    /// The clients that nobody has asked for yet.
    struct Backlog {
        static constexpr std::size_t few_clients = 1024;

        /// To keep the cost low, it looks for those that have left only when their number has doubled.
        void add(Endpoint client) {
            if (clients.size() >= std::max(few_clients, 2 * size_after_looking)) {
                std::erase_if(clients, [](const Endpoint& waiting) { return waiting.layer_->has_ended(); });
                size_after_looking = clients.size();
            }
            clients.push_back(std::move(client));
        }

        std::deque<Endpoint> clients;
        std::size_t size_after_looking = 0;
    };

    static Error closed_error() { return {Errc::closed, "the listener is closed"}; }

    void listen(Session& session, std::string_view address, const Options& options) {
        const auto acceptors = std::make_shared<Acceptors>();
        acceptors_ = acceptors;
        const auto on_endpoint = [backlog = backlog_, weak = acceptors_](const uvrdma::Endpoint& client) {
            const auto waiting = weak.lock();
            if (waiting && waiting->has_waiter()) {
                waiting->take_oldest()(Error(), Endpoint::owning(client));
            } else {
                backlog->add(Endpoint::owning(client));
            }
        };
        uvrdma::Listener::operator=(session.listen(address, on_endpoint, options));
        on_close([acceptors] { acceptors->end(closed_error()); });
    }

    std::shared_ptr<Backlog> backlog_ = std::make_shared<Backlog>();
    std::weak_ptr<Acceptors> acceptors_; ///< `on_close` owns them, so that they are freed with the session.
};

} // namespace uvrdma::coro

/// The callback of `coro::connect`.
struct uvrdma::detail::Connecting {
    void operator()(const Error& error, const Endpoint& server) {
        if (error) {
            finish(error, server);
        } else {
            finish(error, coro::Endpoint::owning(server));
        }
    }

    coro::Pending<coro::Endpoint>::Finisher finish;
};

namespace uvrdma::coro {

/// Connects, as `Session::connect` does.
template <detail::Is<Options> Given>
Pending<Endpoint> connect(Session& session, std::string_view address, Given&& options,
                          detail::CallbackArgument<std::string(const KeySource&)> make_private_data = {}) {
    detail::check_named_options<Given>();
    return detail::PendingAccess::start_cancellable<Endpoint>({}, [&](auto done) {
        return session.connect(address, detail::Connecting{std::move(done)}, options, std::move(make_private_data));
    });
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
