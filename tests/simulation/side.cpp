#include "simulation/side.hpp"

#include "endpoint/connection.hpp"
#include "simulation/simulated_link.hpp"

namespace test {

namespace {

bool has_passed_on(const Endpoint& endpoint, std::uint64_t number) {
    // A message that found no memory ends its connection, and is never ready.
    if (heap::failures() != 0) return false;
    return static_cast<SimulatedLink&>(Internals::connection(endpoint).link()).has_passed_on(number);
}

} // namespace

void Side::enter_callback() const {
    stage.on_callback();
    require(!is_over, "on_close is the last callback");
    require(!is_destroyed, "a destroyed session calls nobody");
}

void Side::improvise() {
    while (stage.dice.one_in(3)) act();
    if (stage.stormy && stage.dice.one_in(300)) {
        has_closed = true;
        throw Error(std::errc::io_error, "thrown by a callback");
    }
}

std::size_t Side::note_queued(const std::uint64_t* given_up_at) {
    order.add({next_place(), clock.last_round(Lane::messages, endpoint.queued_bytes()), given_up_at});
    return order.size() - 1;
}

void Side::check_arrival(std::size_t position) {
    check_arrival(peer->order.at(position).place, position);
}

void Side::check_arrival(Place earliest, std::optional<std::size_t> position) {
    require(!has_closed, "nothing is delivered after close");
    require(memory.has_writes(earliest.writes), "a message, a call or an answer sees the writes before it");
    peer->order.pass(earliest.items);
    if (!position) return;
    peer->order.note_arrival(*position);
    peer->clock.check_in_time(Lane::messages, peer->order.at(*position).last_round);
}

void Side::check_flushed_items() const {
    if (!is_over || !is_receiving || is_late_to_receive || has_closed || heap::failures() != 0) return;
    require(peer->order.have_arrived(peer->flushed_items),
            "what was flushed is delivered, however the connection ends");
}

std::uint64_t Side::count_started() const {
    return Internals::connection(endpoint).last_message_started();
}

std::size_t Side::count_queued_bytes() const {
    const QueueLimits& limits = Internals::connection(endpoint).user_calls().limits();
    require(limits.has_room() || endpoint.queued_bytes() >= endpoint.max_queued_bytes(),
            "there is room while queued_bytes is below its limit");
    return limits.queued_bytes();
}

std::uint64_t Side::count_within_reach() const {
    std::uint64_t count = endpoint.counters().messages_received;
    while (is_open() && has_passed_on(endpoint, count)) ++count;
    return count;
}

std::uint64_t Side::count_looks_at_input() const {
    const auto& link = static_cast<SimulatedLink&>(Internals::connection(endpoint).link());
    return virtual_loop::turns() + link.reads_asked_for();
}

bool Side::has_ready_message() const {
    return is_open() && takes_messages() && has_passed_on(endpoint, endpoint.counters().messages_received);
}

} // namespace test
