#pragma once

#include "layers/calls/line.hpp"

#include <vector>

namespace uvrdma::detail {

/// The calls that the peer makes. One is open from its request until its answer goes out.
class Callee {
public:
    using Handler = Callback<void(Call)>;

    explicit Callee(Line& line) : line_(line) {}

    Line& line() const { return line_; }
    /// Returns the handler that it replaces.
    std::shared_ptr<Handler> replace_handler(std::shared_ptr<Handler> handler) {
        return std::exchange(handler_, std::move(handler));
    }

    /// Gives nothing if it has refused the call. `owner` keeps this object alive. Throws an Error if the peer broke
    /// the rules.
    std::optional<Call> open(const Trailer& trailer, Buffer& body, std::shared_ptr<Callee> owner);
    /// Whether more calls count than `max_open_calls` allows.
    bool is_over_limit() noexcept;
    /// Calls the user. A call that `was_over_limit` when it came is refused, unless earlier ones have ended since.
    void serve(std::uint16_t id, Call call, bool was_over_limit);
    void on_cancel(const Trailer& trailer);

    // One of these answers each open call.
    void reply(std::uint16_t id, Payload& body) noexcept;
    void fail(std::uint16_t id, std::errc cause, std::string_view why) noexcept;

    /// The connection has ended. Returns whether a callback will hear of that.
    bool cancel_all(const Error& why) noexcept;

private:
    struct Entry {
        ServedCall* unanswered = nullptr;
        std::uint64_t answer = 0; ///< The number of that message, while it waits in the endpoint's queue.
        bool is_open = false;
        bool is_counted = false; ///< Against `max_open_calls`.
    };

    void refuse(std::uint16_t id, const Error& why) noexcept;
    void answer(Payload& body, const Trailer& trailer) noexcept;
    void close_if_answer_is_out(Entry& entry) noexcept;
    void stop_counting(Entry& entry) noexcept;

    Line& line_;
    std::shared_ptr<Handler> handler_; ///< Shared, so that it survives being replaced while it runs.
    std::vector<Entry> entries_;       ///< By id.
    std::size_t counted_ = 0;
};

} // namespace uvrdma::detail
