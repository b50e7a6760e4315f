#include "gil.hpp"

#include <algorithm>
#include <thread>

namespace uvrdma::python {
namespace {

/// What this thread needs to take the GIL back, or null if it is in no stay.
thread_local PyThreadState* state_of_stay = nullptr;

// The GIL guards these two.
int open_stays = 0;
int bans = 0;

[[gnu::noinline]] void take_gil(PyThreadState* state) {
    ThreadExitGuard guard;
    PyEval_RestoreThread(state);
    guard.note_return();
}

} // namespace

ReleasedGil::~ReleasedGil() {
    take_gil(state_);
}

UnlockedStay::UnlockedStay() {
    if (is_banned()) return;
    ++open_stays;
    state_of_stay = PyEval_SaveThread();
}

bool UnlockedStay::lasts() {
    return state_of_stay != nullptr;
}

void UnlockedStay::end() {
    if (!lasts()) return;
    take_gil(std::exchange(state_of_stay, nullptr));
    --open_stays;
}

bool UnlockedStay::is_banned() {
    return bans > 0;
}

void UnlockedStay::ban() {
    ++bans;
}

void UnlockedStay::lift_ban() {
    bans = std::max(bans - 1, 0); // the module may have been imported in the middle of a fork
}

void UnlockedStay::forget_other_threads() {
    open_stays = 0;
    bans = 0;
}

/// It polls, because a child would inherit a condition variable in an unknown state.
void UnlockedStay::wait_until_none(std::chrono::steady_clock::duration patience) {
    const auto began = std::chrono::steady_clock::now();
    while (open_stays > 0 && std::chrono::steady_clock::now() - began < patience) {
        const ReleasedGil released;
        std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
}

} // namespace uvrdma::python
