#pragma once

#include "endpoint/internals.hpp"

#include <optional>
#include <utility>

namespace uvrdma::detail {

/// The user's `recv` callback, which may pause or replace itself while it runs.
class Receiver {
public:
    using OnMessage = Callback<void(Buffer)>;

    bool is_paused() const { return is_paused_; }
    void set_paused(bool paused) { is_paused_ = paused; }
    bool wants_messages() const { return on_message_ && !is_paused_; }

    /// Swaps the callback for `other`. While the callback runs, `other` only becomes its replacement, and the result
    /// is false.
    bool try_swap(OnMessage& other) {
        if (!is_running_) {
            std::swap(on_message_, other);
            return true;
        }
        if (!replacement_) replacement_.emplace();
        std::swap(*replacement_, other);
        return false;
    }

    /// `guard` runs the user's code, and lets no exception through.
    template <class Guard> void call(BlockPtr message, const Guard& guard) {
        is_running_ = true;
        guard([&] { on_message_(Internals::buffer(std::move(message))); });
        is_running_ = false;
    }

    bool has_replacement() const { return replacement_.has_value(); }
    OnMessage take_replacement() { return *std::exchange(replacement_, std::nullopt); }
    OnMessage take_callback() { return std::move(on_message_); }

private:
    OnMessage on_message_;
    std::optional<OnMessage> replacement_;
    bool is_paused_ = false;
    bool is_running_ = false;
};

} // namespace uvrdma::detail
