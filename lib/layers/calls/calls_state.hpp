#pragma once

#include "layers/calls/caller.hpp"
#include "layers/calls/served_call.hpp"

namespace uvrdma::detail {

/// What lies behind Calls: it gives each message to the caller or the callee.
///
/// It reads ahead of the handlers, so that it sees at once when a call arrives, and when it is cancelled. The answers
/// that come behind a request wait with it, so the user gets both in their order.
class CallsState final : public layering::Layer, public std::enable_shared_from_this<CallsState> {
public:
    CallsState(const Endpoint& endpoint, const CallLimits& limits) : line_(endpoint, limits) {}

    const Endpoint& endpoint() const { return line_.endpoint(); }

    /// Takes over the endpoint's messages.
    void start();
    void serve(Callee::Handler handler);
    Caller& caller() { return caller_; }

    bool on_end(const Error& error) override;
    void on_detached() noexcept override;
    void on_closing() noexcept override;
    void run_job() override;
    bool needs_loop() const override { return caller_.has_awaited_calls(); }

private:
    /// A request or an answer.
    struct Arrival : Pooled {
        Arrival* next = nullptr;
        std::optional<Call> call;
        Trailer trailer{};
        Buffer answer;
        bool is_over_limit = false; ///< Nothing is read behind such a one, which bounds what waits here.
    };

    void on_message(Buffer message);
    void add_arrival(std::unique_ptr<Arrival> arrival, const Trailer& trailer, Buffer answer);
    bool end_all_calls(const Error& why) noexcept;

    Line line_;
    Caller caller_{line_};
    Callee callee_{line_};
    Fifo<Arrival> arrivals_;
    bool has_ended_ = false;
};

} // namespace uvrdma::detail
