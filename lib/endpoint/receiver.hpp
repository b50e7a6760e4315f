#pragma once

#include "endpoint/inbox.hpp"
#include "endpoint/user_calls.hpp"

#include <optional>
#include <utility>

namespace uvrdma::detail {

/// Gives what waits in the inbox to the user's callbacks, each of which may pause or replace any of them while it runs.
/// Those that are off the path of the shortest round trip are shared, so that a copy keeps them alive meanwhile.
class Receiver {
public:
    using OnMessage = Callback<void(Buffer)>;
    using OnImmediate = Callback<void(const Immediate&)>;

    /// The callbacks of `recv_into`.
    struct Lender {
        Callback<std::optional<MutableBytes>(std::size_t)> place;
        Callback<void(const Error&, MutableBytes)> on_message;
    };

    /// At most one of the first two is set.
    struct Callbacks {
        OnMessage on_message;
        std::shared_ptr<Lender> lender;
        std::shared_ptr<OnImmediate> on_immediate;
    };

    Receiver(Inbox& inbox, Traffic& traffic, UserCalls& calls) : inbox_(inbox), traffic_(traffic), calls_(calls) {}

    // The Endpoint's calls.
    void recv(OnMessage& on_message);
    void recv_into(std::shared_ptr<Lender> lender);
    void hear_immediates(std::shared_ptr<OnImmediate> heard);
    void set_paused(bool paused);
    /// The present callbacks are of no use once `reader` is gone.
    void depend_on(std::weak_ptr<const void> reader) { reader_ = std::move(reader); }

    /// Whether the user receives, paused or not, and can still go on.
    bool has_reader() const { return is_receiving_ && !(reader_ && reader_->expired()); }
    /// Whether its pauses are those of a coroutine between two messages, and not the user's own.
    bool has_awaiting_reader() const { return reader_ && !reader_->expired(); }
    bool depends_on_reader() const { return reader_.has_value(); }
    bool hears_immediates() const { return callbacks_.on_immediate != nullptr; }

    /// Calls `on_message` with what the inbox has given.
    void deliver(BlockPtr message) {
        traffic_.count_received(message->size);
        is_running_ = true;
        calls_.guard([&] { callbacks_.on_message(Internals::buffer(std::move(message))); });
        is_running_ = false;
        if (replacement_) [[unlikely]] {
            apply_replacement();
        }
    }
    /// Takes one step with whatever is next, or returns false. Throws an Error that ends the connection.
    bool deliver_next();
    /// For an immediate that nobody hears.
    void drop(const Immediate& immediate) noexcept;

    // The connection has ended.
    Callbacks take_callbacks() { return std::move(callbacks_); }
    void return_unfilled_loan() noexcept;
    void drop_callbacks() noexcept;

private:
    /// Memory that the user has lent for one message. It goes back to its lender, even if that has been replaced.
    struct Loan {
        std::shared_ptr<Lender> lender;
        MutableBytes memory;
        std::size_t message_size = 0;
    };

    void replace(OnMessage& on_message, std::shared_ptr<Lender>& lender);
    [[gnu::noinline]] void apply_replacement();
    void update_wanted();
    bool ask_for_loan();
    bool deliver_loan();
    bool deliver_immediate();

    Inbox& inbox_;
    Traffic& traffic_;
    UserCalls& calls_;
    Callbacks callbacks_;
    std::optional<OnMessage> replacement_; ///< For an `on_message` that is running.
    Loan loan_;
    std::optional<std::weak_ptr<const void>> reader_;
    bool is_receiving_ = false;
    bool is_paused_ = false;
    bool is_running_ = false;
    bool has_dropped_immediate_ = false;
};

} // namespace uvrdma::detail
