#pragma once

#include "base/fifo.hpp"
#include "layers/calls/line.hpp"

#include <vector>

namespace uvrdma::detail {

/// The calls that the peer makes. One is open from its request until the endpoint has its answer.
class Callee {
public:
    using Handler = Callback<void(Call)>;

    explicit Callee(Line& line) : line_(line) {}

    Line& line() const { return line_; }
    /// Returns the handler that it replaces.
    std::shared_ptr<Handler> replace_handler(std::shared_ptr<Handler> handler) {
        return std::exchange(handler_, std::move(handler));
    }

    /// Calls the user. `owner` keeps this object alive. Throws an Error if the peer broke the rules.
    void on_request(const Trailer& trailer, Buffer& body, std::shared_ptr<Callee> owner);
    void on_cancel(const Trailer& trailer);

    // One of these ends each open call.
    void reply(std::uint16_t id, Payload& body) noexcept;
    void fail(std::uint16_t id, std::errc cause, std::string_view why) noexcept;

    /// Sends the answers that have had to wait, as far as there is room.
    void send_held() noexcept;
    /// The connection has ended.
    void cancel_all(const Error& why) noexcept;

private:
    struct Entry {
        ServedCall* unanswered = nullptr;
        bool is_open = false;
    };

    struct HeldAnswer {
        HeldAnswer* next;
        Payload body;
        Trailer trailer;
    };

    Error check(std::size_t size) const;
    void answer(Payload& body, const Trailer& trailer) noexcept;
    void send(Payload& body, const Trailer& trailer) noexcept;

    Line& line_;
    std::shared_ptr<Handler> handler_; ///< Shared, so that it survives being replaced while it runs.
    std::vector<Entry> entries_;       ///< By id.
    std::size_t open_count_ = 0;
    Fifo<HeldAnswer> held_;
};

} // namespace uvrdma::detail
