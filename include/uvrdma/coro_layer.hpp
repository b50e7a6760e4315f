#pragma once

// How <uvrdma/coro.hpp> gives an endpoint's messages, and its end, to the coroutines that wait for them.

#include <uvrdma/coro_pending.hpp>
#include <uvrdma/coro_waiters.hpp>
#include <uvrdma/layer.hpp>

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>

namespace uvrdma::detail {

/// One call of `recv` or of `recv_into`.
class MessageWaiter {
public:
    using Recv = coro::Pending<Buffer>::Finisher;
    struct RecvInto {
        coro::Pending<std::span<std::byte>>::Finisher finish;
        std::span<std::byte> memory;
        Endpoint endpoint;
    };

    explicit MessageWaiter(Recv recv) : recv_(std::move(recv)) {}
    explicit MessageWaiter(RecvInto recv_into) : recv_into_(std::move(recv_into)) {}

    bool is_wanted() const { return recv_ ? recv_->is_wanted() : recv_into_->finish.is_wanted(); }
    std::optional<std::span<std::byte>> lent_memory() const {
        if (recv_) return std::nullopt;
        return recv_into_->memory;
    }

    /// Its lent memory holds `message`.
    void finish_in_place(std::span<std::byte> message) { recv_into_->finish(Error(), message); }

    void operator()(const Error& error) {
        if (recv_) {
            (*recv_)(error);
        } else {
            recv_into_->finish(error);
        }
    }

    /// A `recv_into` gets a buffer only if a `recv` before it was dropped.
    void operator()(const Error& error, Buffer message) {
        if (recv_) {
            (*recv_)(error, std::move(message));
        } else if (message.size() <= recv_into_->memory.size()) {
            std::ranges::copy(message, recv_into_->memory.begin());
            finish_in_place(recv_into_->memory.first(message.size()));
        } else {
            recv_into_->endpoint.abort();
            (*this)({std::errc::message_size, "the message does not fit the memory that recv_into was given"});
        }
    }

private:
    // One of them is set.
    std::optional<Recv> recv_;
    std::optional<RecvInto> recv_into_;
};

/// Only the handles of a `coro::Endpoint` own it. Once it is gone, no coroutine can ask for a message, or close.
class Reader {
public:
    Reader() = default;
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader() {
        if (is_only_way_ && Discarding::depth() > usual_depth_) CoroutineAccess::end_unreachable(owned_);
    }

    /// For an endpoint that the program has never seen in another form.
    void own(const Endpoint& endpoint) { owned_ = endpoint; }
    /// Another layer has handles of its own.
    void set_only_way(bool is_only_way) { is_only_way_ = is_only_way; }

private:
    Endpoint owned_;
    int usual_depth_ = Discarding::depth();
    bool is_only_way_ = true;
};

/// Keeps an endpoint paused while nobody waits, and has it deliver in the way that the oldest waiter asks for.
class CoroutineLayer final : public layering::Layer, public std::enable_shared_from_this<CoroutineLayer> {
public:
    using EndWaiter = coro::Pending<>::Finisher;
    /// Grows with the order in which messages arrive, so those that come back in any order can be sorted.
    using Turn = std::uint64_t;

    CoroutineLayer(Endpoint endpoint, std::weak_ptr<Reader> reader)
        : endpoint_(std::move(endpoint)), reader_(std::move(reader)) {}

    /// Returns the turn of the message that `waiter` gets.
    Turn await_message(MessageWaiter waiter) {
        if (!unclaimed_.empty()) {
            auto oldest = unclaimed_.extract(unclaimed_.begin());
            waiter(Error(), std::move(oldest.mapped()));
            return oldest.key();
        }
        const Turn turn = next_turn_++;
        if (!is_detached_) {
            receivers_.add(std::move(waiter));
            serve_oldest_waiter();
        }
        return turn;
    }
    /// Keeps a message whose `recv` was dropped, for the next one that is called.
    void keep_unclaimed(Turn turn, Buffer message) noexcept try {
        unclaimed_.emplace(turn, std::move(message));
    } catch (const std::bad_alloc&) {
        endpoint_.abort(); // or the next message would follow a gap
    }
    /// After a timeout, the message stays in the endpoint, where a `Stream` or a `Calls` would look for it.
    void pause_unless_awaited() {
        if (!receivers_.has_waiter()) endpoint_.pause();
    }
    void await_end(EndWaiter waiter) { watchers_.add(std::move(waiter)); }

    bool has_ended() const { return receivers_.has_ended(); }
    bool is_detached() const { return is_detached_; }

    bool on_end(const Error& error) override {
        // A later operation would throw the error, so only lost work needs the log.
        const bool is_heard = receivers_.has_waiter() || watchers_.has_waiter() || !endpoint_.has_unconfirmed_work();
        receivers_.end(error ? error : Error(Errc::closed, "the endpoint is closed"));
        watchers_.end(error);
        return is_heard;
    }

    void on_detached() noexcept override {
        is_detached_ = true;
        if (const auto reader = reader_.lock()) reader->set_only_way(false);
        receivers_.abandon();
        watchers_.abandon();
    }

    /// Counts a send, and returns whether it may be an answer to the last message.
    bool count_answer() {
        if (answers_left_ == 0) return false;
        --answers_left_;
        return true;
    }

private:
    /// It is small, so that a program which only sends soon hears of the end.
    static constexpr int max_answers = 16;

    void serve_oldest_waiter() {
        if (!receivers_.has_waiter()) return;
        const bool lends = receivers_.oldest().lent_memory().has_value();
        if (is_lending_ != lends) {
            lends ? receive_in_place() : receive_buffers();
            CoroutineAccess::receive_only_for(endpoint_, reader_);
            is_lending_ = lends;
        }
        endpoint_.resume();
    }

    void receive_buffers() {
        endpoint_.recv([self = shared_from_this()](Buffer message) {
            self->endpoint_.pause();
            self->answers_left_ = max_answers;
            if (self->receivers_.has_waiter()) {
                self->receivers_.take_oldest()(Error(), std::move(message));
            } else {
                self->keep_unclaimed(self->next_turn_++, std::move(message));
            }
            self->serve_oldest_waiter();
        });
    }

    // Dropping a waiter that lends memory aborts the endpoint, so the oldest one stays the same until it is served.
    void receive_in_place() {
        const auto place = [self = shared_from_this()](std::size_t /*size*/) {
            return self->receivers_.has_waiter() ? self->receivers_.oldest().lent_memory() : std::nullopt;
        };
        const auto on_message = [self = shared_from_this()](const Error& error, std::span<std::byte> message) {
            if (error) return; // `on_end` follows, and tells every waiter
            self->endpoint_.pause();
            self->answers_left_ = max_answers;
            self->receivers_.take_oldest().finish_in_place(message);
            self->serve_oldest_waiter();
        };
        endpoint_.recv_into(place, on_message);
    }

    Endpoint endpoint_;
    std::weak_ptr<Reader> reader_;
    Waiters<MessageWaiter> receivers_;
    Waiters<EndWaiter> watchers_;
    std::map<Turn, Buffer> unclaimed_; ///< Never more than the program has had calls of `recv` open at once.
    Turn next_turn_ = 0;
    bool is_detached_ = false;
    int answers_left_ = 0;
    std::optional<bool> is_lending_; ///< Empty until the first waiter, from which on the program counts as receiving.
};

} // namespace uvrdma::detail
