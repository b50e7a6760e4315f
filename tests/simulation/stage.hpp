#pragma once

#include "simulation/heap.hpp"
#include "simulation/seed.hpp"

#include <uvrdma/uvrdma.hpp>

#include <functional>

namespace test {

using namespace uvrdma;

/// What the actors of one run share.
struct Stage {
    Dice& dice;
    bool stormy;
    unsigned size_bits;
    /// Does something to a whole session, such as destroying it.
    std::function<void()> upset{};
    std::size_t moves_left = 0;
    int depth_in_library = 0;
    /// Each callback holds a copy.
    std::shared_ptr<int> token = std::make_shared<int>();

    std::size_t draw_size() const { return dice.size(size_bits); }

    /// No callback may run inside `call`.
    template <class Call> void call(Call call) {
        ++depth_in_library;
        call();
        --depth_in_library;
    }
    /// Makes a call to the library, whose allocations may fail. False if it threw for that, and so started nothing.
    template <class Call> static bool survives(const Call& call) {
        try {
            const heap::Exposed exposed;
            call();
            return true;
        } catch (const std::bad_alloc&) {
            return false;
        }
    }
    void on_callback() const { require(depth_in_library == 0, "no callback runs inside a call"); }
};

} // namespace test
