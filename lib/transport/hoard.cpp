#include "transport/hoard.hpp"

#include <uv.h>

#include <mutex>

namespace uvrdma::detail {
namespace {

struct Hoards {
    std::mutex mutex;
    std::list<Hoard*> all;
};

Hoards& hoards() {
    static auto* const kept = new Hoards; // never destroyed, since a global Session may end after it would be
    return *kept;
}

} // namespace

Hoard::Hoard(Callback<void()> give_way) : give_way_(std::move(give_way)), process_(uv_os_getpid()) {
    const std::lock_guard lock(hoards().mutex);
    place_ = hoards().all.insert(hoards().all.end(), this);
}

Hoard::~Hoard() {
    const std::lock_guard lock(hoards().mutex);
    hoards().all.erase(place_);
}

void Hoard::make_all_give_way() noexcept {
    const int process = uv_os_getpid();
    const std::lock_guard lock(hoards().mutex);
    for (Hoard* hoard : hoards().all) {
        // What a child inherited through fork is still in use by its parent.
        if (hoard->process_ == process) hoard->give_way_();
    }
}

} // namespace uvrdma::detail
