#include "net/host_watch.hpp"

#include "base/errors.hpp"
#include "net/host_notices.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

using namespace std::chrono_literals;

// A device is announced before it has its node and its addresses, so a notice starts several rounds of checks,
// at growing intervals.
constexpr std::chrono::milliseconds first_delay = 20ms;
constexpr int delay_growth = 3;
constexpr std::chrono::milliseconds delay_after_trouble = 1s;
constexpr std::chrono::milliseconds longest_delay = 5s;
constexpr int checks_per_turn = 32;

} // namespace

HostWatch::Subscription::Subscription(std::shared_ptr<HostWatch> watch, Check check)
    : watch_(std::move(watch)), place_(watch_->checks_.insert(watch_->checks_.begin(), std::move(check))) {
    ++watch_->checks_due_;
    watch_->schedule_checks();
}

HostWatch::Subscription::~Subscription() {
    watch_->checks_.erase(place_);
    watch_->checks_due_ = std::min(watch_->checks_due_, watch_->checks_.size());
}

HostWatch::HostWatch(Loop& loop)
    : loop_(loop), timer_(loop, [this] { run_due_checks(); }), round_delay_(longest_delay) {}

void HostWatch::open_sources() {
    const Error error = failure_of([this] {
        for (Descriptor& socket : open_notice_sockets()) {
            Source& source = sources_.emplace_back(Source{std::move(socket), nullptr});
            source.watcher =
                std::make_unique<Watcher>(loop_, source.socket.get(), [this, &source](int, int) { on_notice(source); });
            source.watcher->watch(UV_READABLE);
        }
    });
    if (error) sources_.clear(); // the timer does without them, and the next round tries again
}

void HostWatch::on_notice(Source& source) {
    source.watcher->restart(); // libuv takes an overflow for an error, and stops watching
    if (!take_notices(source.socket)) return;
    round_delay_ = first_delay;
    next_round_ = {};
    schedule_checks();
}

void HostWatch::schedule_checks() {
    if (is_scheduled_) return;
    is_scheduled_ = true;
    timer_.start(0ms);
}

void HostWatch::run_due_checks() {
    is_scheduled_ = false;
    const std::chrono::milliseconds now = loop_.now();
    if (now >= next_round_) {
        if (sources_.empty()) open_sources();
        checks_due_ = checks_.size();
        next_round_ = now + round_delay_;
        round_delay_ = std::min(round_delay_ * delay_growth, longest_delay);
    }
    for (int checked = 0; checked < checks_per_turn && checks_due_ > 0; ++checked) {
        const bool is_troubled = checks_.front()();
        if (is_troubled) next_round_ = std::min(next_round_, now + delay_after_trouble);
        checks_.splice(checks_.end(), checks_, checks_.begin());
        --checks_due_;
    }
    timer_.start(checks_due_ > 0 ? 0ms : next_round_ - now);
}

} // namespace uvrdma::detail
