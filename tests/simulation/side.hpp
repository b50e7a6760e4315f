#pragma once

#include "simulation/model/call_model.hpp"
#include "simulation/model/memory_model.hpp"
#include "simulation/model/queue_model.hpp"
#include "simulation/model/round_clock.hpp"
#include "simulation/stage.hpp"

namespace test {

/// One side of one connection as its moves see it: its endpoint, what has become of that, and the model of what it has
/// handed over. The peer's moves check their arrivals against it.
struct Side {
    struct Message {
        std::size_t size;
        std::size_t position; ///< In `order`.
    };

    Side(Stage& its_stage, Session& its_session, const CallLimits& limits)
        : stage(its_stage), session(its_session), memory(std::size_t{2} << stage.size_bits), calls(limits) {}

    bool is_usable() const { return is_started && !is_over && !is_destroyed; }
    bool is_open() const { return !is_destroyed && endpoint.is_open(); }
    bool takes_messages() const { return is_receiving && !is_paused; }
    bool is_undisturbed() const { return !stage.stormy && !has_closed && !peer->has_closed; }

    void enter_callback() const;
    /// Makes some more moves from inside a callback, and perhaps throws.
    void improvise();

    Place next_place() const { return {order.size(), peer->memory.writes().size()}; }
    /// Notes that a message, a call or an answer is in the queue, and returns its position in `order`.
    std::size_t note_queued(const std::uint64_t* given_up_at = nullptr);
    void note_message(std::size_t size) { messages.push_back({size, note_queued()}); }
    /// The peer's item at `position` has reached this side's program.
    void check_arrival(std::size_t position);
    /// The same for a call that may have waited for its slot.
    void check_arrival(Place earliest, std::optional<std::size_t> position);
    void check_flushed_items() const;
    void note_round_trip(std::uint64_t began) { clock.note_round_trip(began, peer->takes_messages()); }

    // These count all messages on the connection, with those of calls.
    std::uint64_t count_started() const;
    /// Unlike `queued_bytes()`, it does not change with a refusal, and so tells one from an admission.
    std::size_t count_queued_bytes() const;
    /// Those that have been delivered, and those behind them that the link has passed on whole.
    std::uint64_t count_within_reach() const;
    bool has_ready_message() const;
    /// Grows whenever its link could have been read: at a turn of the loop, or at the library's request.
    std::uint64_t count_looks_at_input() const;

    Stage& stage;
    Session& session;
    Side* peer = nullptr;
    std::function<void()> act{};
    Endpoint endpoint;
    std::optional<RemoteKey> key; ///< To `memory`.

    MemoryModel memory;
    QueueModel queue;
    OrderModel order;
    std::vector<Message> messages;
    CallModel calls;
    RoundClock clock;
    std::size_t flushed_items = 0; ///< So many of `order` have been confirmed.

    std::uint64_t made_at = virtual_loop::now();
    bool is_started = false;
    bool is_receiving = false;
    bool is_late_to_receive = false; ///< It began only once the library could have dropped what nobody received.
    bool is_paused = false;
    bool has_sent_last_message = false; ///< From then on, it sends only calls and answers.
    bool has_closed = false;
    bool is_over = false;
    bool is_destroyed = false;
};

} // namespace test
