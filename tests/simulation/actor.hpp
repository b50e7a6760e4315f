#pragma once

#include "simulation/moves/calling.hpp"
#include "simulation/moves/messages.hpp"
#include "simulation/moves/remote_memory.hpp"
#include "simulation/moves/serving.hpp"

namespace test {

/// The program on one side of one connection. It makes random moves, also from inside its callbacks, and checks all
/// that it is told. It begins with plain messages, and later gives its endpoint to `Calls`. All other moves go on in
/// both phases.
class Actor {
public:
    Actor(Stage& stage, Session& session, const CallLimits& limits);
    Actor(const Actor&) = delete;
    Actor& operator=(const Actor&) = delete;
    ~Actor() = default;

    void meet(Actor& peer) { side_.peer = &peer.side_; }
    void start(const Endpoint& endpoint);
    /// Makes a random move, while the stage has any left.
    void act();
    /// Agrees with the peer, which must be told too, on where the plain messages end.
    void turn_to_calls();
    /// From now on, keeps no call waiting.
    void answer_all();
    void set_referenced(bool is_referenced);
    // The session has done these.
    void note_closing() { side_.has_closed = true; }
    void note_destruction() { side_.is_destroyed = true; }

    bool is_open() const { return side_.is_open(); }
    bool must_hold_loop() const;
    /// When the loop has nothing to do.
    void check_nothing_is_due() const;
    /// When the network has nothing to do either, although messages may be paused and calls kept.
    void check_stalled() const;
    /// When nothing is paused or kept, and nothing more can happen without a timer or a move.
    void check_settled() const;
    void check_finished() const { require(!side_.is_usable(), "on_close runs"); }

private:
    void move_in_phase();
    void move_on_messages();
    void move_on_calls();
    void move_on_memory();
    void write_and_commit();
    void start_steady_load();
    void end_somehow();
    void make_calls();
    void on_close(const Error& error);

    Side side_;
    Region region_;
    Calls calls_;
    Operations operations_{side_};
    Messages messages_{side_, operations_, [this] { make_calls(); }};
    RemoteMemory remote_memory_{side_, operations_};
    Calling calling_{side_, calls_};
    Serving serving_{side_};
    bool is_turning_to_calls_ = false;
    bool has_calls_ = false;
    bool is_referenced_ = true;
};

} // namespace test
