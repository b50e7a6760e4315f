#pragma once

#include "simulation/heap.hpp"
#include "simulation/seed.hpp"

#include <uvrdma/uvrdma.hpp>

#include <functional>

namespace test {

using namespace uvrdma;

/// What the players of one run share.
struct Stage {
    Dice& dice;
    bool stormy;
    unsigned size_bits;
    std::size_t moves_left;
    /// Does something to a whole session, such as destroying it.
    std::function<void()> upset{};
    int depth_in_library = 0;
    /// Each callback holds a copy.
    std::shared_ptr<int> token = std::make_shared<int>();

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

/// One side of one connection: it makes random calls, also from inside its callbacks, and checks all that it is told.
class Player {
public:
    virtual ~Player() = default;

    virtual void start(const Endpoint& endpoint) = 0;
    /// Makes a random call, while the stage has moves left.
    virtual void act() = 0;
    /// Takes whatever waits.
    virtual void listen_up() = 0;
    /// The session has done this.
    void note_closing() { has_closed_ = true; }
    void note_destruction() { is_destroyed_ = true; }

    /// When nothing more can happen without a timer or a call.
    virtual void check_settled() const = 0;
    void check_finished() const { require(!is_started_ || is_over_ || is_destroyed_, "on_close runs"); }
    /// When the loop has nothing to do.
    virtual void check_nothing_is_due() const = 0;
    /// Whether an operation or a call has yet to call back.
    virtual bool awaits_callback() const = 0;
    bool must_hold_loop() const { return !is_destroyed_ && (awaits_callback() || (is_open() && is_referenced_)); }
    void set_referenced(bool is_referenced) {
        if (!is_started_) return;
        is_referenced_ = is_referenced;
        const auto call = [this] { is_referenced_ ? endpoint_.ref() : endpoint_.unref(); };
        require(Stage::survives(call), "ref and unref need no memory");
    }
    bool is_open() const { return !is_destroyed_ && endpoint_.is_open(); }

protected:
    explicit Player(Stage& stage) : stage_(stage) {}

    void enter_callback() const {
        stage_.on_callback();
        require(!is_over_, "on_close is the last callback");
        require(!is_destroyed_, "a destroyed session calls nobody");
    }

    /// Makes some more calls from inside a callback, and perhaps throws.
    void improvise() {
        while (stage_.dice.one_in(3)) act();
        if (stage_.stormy && stage_.dice.one_in(300)) {
            has_closed_ = true;
            throw Error(std::errc::io_error, "thrown by a callback");
        }
    }

    Stage& stage_;
    Endpoint endpoint_;
    bool is_started_ = false;
    bool is_referenced_ = true;
    bool has_closed_ = false;
    bool is_over_ = false;
    bool is_destroyed_ = false;
};

} // namespace test
