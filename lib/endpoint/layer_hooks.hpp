#pragma once

#include "endpoint/user_calls.hpp"

#include <uvrdma/layer.hpp>

namespace uvrdma::detail {

/// A connection's layer, if it has one, and the calls of its hooks.
class LayerHooks {
public:
    explicit LayerHooks(UserCalls& calls) : calls_(calls) {}

    /// `connection` is the task that calls the hooks.
    void attach(std::shared_ptr<layering::Layer> layer, std::weak_ptr<Task> connection);
    void detach() noexcept;
    bool needs_loop() const { return layer_ && layer_->needs_loop(); }

    /// Has `Layer::run_job` called once.
    void request_job() {
        has_job_ = true;
        calls_.wake();
    }
    void cancel_job() { has_job_ = false; }
    bool has_job() const { return has_job_; }
    /// False while the job waits for the session to read its input.
    bool can_run_job() const { return has_job_ && !calls_.loop().job_pacer().is_waiting(ticket_); }
    /// Runs them for as long as nothing else is due. Returns whether it has run any. Throws only `std::bad_alloc`.
    bool run_jobs();

    void tell_closing() noexcept;
    /// Lets go of the layer. Returns whether the program hears of the end through it.
    bool tell_end() noexcept;

private:
    UserCalls& calls_;
    std::shared_ptr<layering::Layer> layer_;
    std::weak_ptr<Task> connection_;
    JobPacer::Ticket ticket_ = 0;
    bool has_job_ = false;
};

} // namespace uvrdma::detail
