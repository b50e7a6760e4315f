#include "net/host_watch.hpp"

#include "base/errors.hpp"
#include "net/host_notices.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

using namespace std::chrono_literals;

// A device is announced before it has its node and its addresses, so the looks after a notice grow apart.
constexpr std::chrono::milliseconds first_delay = 20ms;
constexpr int delay_growth = 3;
constexpr std::chrono::milliseconds troubled_delay = 1s;
constexpr std::chrono::milliseconds quiet_delay = 5s;
constexpr int looks_per_turn = 32;

} // namespace

HostWatch::Subscription::Subscription(std::shared_ptr<HostWatch> watch, Look look)
    : watch_(std::move(watch)), place_(watch_->looks_.insert(watch_->looks_.begin(), std::move(look))) {
    ++watch_->looks_due_;
    watch_->look_soon();
}

HostWatch::Subscription::~Subscription() {
    watch_->looks_.erase(place_);
    watch_->looks_due_ = std::min(watch_->looks_due_, watch_->looks_.size());
}

HostWatch::HostWatch(Loop& loop) : loop_(loop), timer_(loop, [this] { look(); }), delay_(quiet_delay) {}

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
    source.watcher->restart(); // an overflow counts as an error
    if (!take_notices(source.socket)) return;
    delay_ = first_delay;
    next_round_ = {};
    look_soon();
}

void HostWatch::look_soon() {
    if (!std::exchange(is_due_, true)) timer_.start(0ms);
}

void HostWatch::look() {
    is_due_ = false;
    const std::chrono::milliseconds now = loop_.now();
    if (now >= next_round_) {
        if (sources_.empty()) open_sources();
        looks_due_ = looks_.size();
        next_round_ = now + delay_;
        delay_ = std::min(delay_ * delay_growth, quiet_delay);
    }
    for (int looked = 0; looked < looks_per_turn && looks_due_ > 0; ++looked) {
        const bool is_troubled = looks_.front()();
        if (is_troubled) next_round_ = std::min(next_round_, now + troubled_delay);
        looks_.splice(looks_.end(), looks_, looks_.begin());
        --looks_due_;
    }
    timer_.start(looks_due_ > 0 ? 0ms : next_round_ - now);
}

} // namespace uvrdma::detail
