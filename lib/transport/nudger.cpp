#include "transport/nudger.hpp"

namespace uvrdma::detail {
namespace {

constexpr std::chrono::milliseconds last_nudge_delay{2500};
constexpr int nudge_delay_factor = 5;

} // namespace

void Nudger::start() {
    timer_ = std::make_unique<Timer>(loop_, [this] { on_timer(); });
    timer_->start(delay_);
}

void Nudger::on_timer() {
    if (!is_needed_) {
        stop();
        return;
    }
    if (delay_ < last_nudge_delay) {
        delay_ *= nudge_delay_factor;
        timer_->start(delay_);
    }
    nudge_();
}

} // namespace uvrdma::detail
