#pragma once

#include "simulation/player.hpp"

#include <uvrdma/calls.hpp>

#include <deque>
#include <map>

namespace test {

/// A player that makes calls, cancels them and lets them time out, and answers those of its peer in any order.
class CallActor final : public Player {
public:
    CallActor(Stage& stage, const CallLimits& limits) : Player(stage), limits_(limits) {}

    void start(const Endpoint& endpoint) override;
    void act() override;
    void listen_up() override;
    void check_settled() const override;
    void check_nothing_is_due() const override;
    bool awaits_callback() const override;

    CallActor* peer = nullptr;

private:
    enum class Answer { none, reply, failure, dropped };

    /// A call of this side. Its method is its index, and its request and reply follow from that.
    struct Record {
        std::size_t size = 0;
        std::uint64_t deadline = UINT64_MAX;
        Ticket ticket{};
        bool is_cancelled = false;
        bool is_done = false;
        bool awaits_settling = false;
        bool was_served = false;
        Answer answer = Answer::none;
    };

    void call();
    void cancel();
    void on_done(std::uint32_t index, const Error& error, const Buffer& reply);
    void check_failure(const Record& record, const Error& error) const;
    void on_settled(std::uint32_t index);
    void on_call(const Call& call);
    void answer(std::uint32_t index);
    void on_close(const Error& error);
    bool is_undisturbed() const { return !stage_.stormy && !has_closed_ && !peer->has_closed_; }

    CallLimits limits_;
    Calls calls_;
    std::deque<Record> records_;
    std::map<std::uint32_t, Call> kept_; ///< The peer's calls, by their index.
    bool answers_at_once_ = false;
};

} // namespace test
