#include "send_window.hpp"

#include <algorithm>
#include <atomic>

namespace rsocket {
namespace {

constexpr std::size_t entry_count = 2;
constexpr int most_spare_credits = 8;

} // namespace

SendWindow::SendWindow(uvrdma::Session& session)
    : target_list_(entry_count), region_(session.expose(target_list_, uvrdma::Access::write)) {}

void SendWindow::open(const Greeting& peer) {
    unfilled_ = peer.first_buffer;
    limit_ = peer.credits;
    // rsockets grants a credit for every receive that it has, though the messages without data need receives too.
    // On iWARP a message that finds none is fatal. The peer grants more only once half of its credits are used.
    spare_credits_ = static_cast<std::uint16_t>(std::min(most_spare_credits, peer.credits / 2));
}

void SendWindow::raise_limit(std::uint16_t limit) {
    if (credits_until(limit) < credits_until(limit_)) throw violation("took credits back");
    limit_ = limit;
}

std::optional<uvrdma::RemoteKey> SendWindow::reserve(std::size_t wanted) {
    if (credits_until(limit_) <= spare_credits_) return std::nullopt;
    if (unfilled_.size() == 0 && !take_next_buffer()) return std::nullopt;
    const std::uint64_t size = std::min<std::uint64_t>(wanted, unfilled_.size());
    const uvrdma::RemoteKey place = unfilled_.slice(0, size);
    unfilled_ = unfilled_.slice(size, unfilled_.size() - size);
    ++sent_;
    return place;
}

bool SendWindow::take_next_buffer() {
    // An adapter may be writing the entry now. Its size lands last, which rsockets itself relies on.
    Target& entry = target_list_[next_entry_];
    const std::atomic_ref size(entry.size);
    if (size.load() == 0) return false;
    unfilled_ = key_of(entry);
    size.store(0);
    next_entry_ = (next_entry_ + 1) % entry_count;
    return true;
}

} // namespace rsocket
