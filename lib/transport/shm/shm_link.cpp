#include "transport/shm/shm_link.hpp"

#include "base/errors.hpp"
#include "loop/system_errors.hpp"

#include <algorithm>

namespace uvrdma::detail::shm {
namespace {

// What one link may move each way before the rest of the loop gets a turn.
constexpr std::size_t bytes_per_turn = 256 * kibibyte;
// After so many bytes, it is worth an atomic operation to look whether the reader sleeps, and a look at the clock.
constexpr std::size_t bytes_per_notice = 4 * kibibyte;
constexpr std::size_t max_lone_message = kibibyte;

/// The values of a ring's `fault` from 1 on. The next one stands for every other breach of the rules.
constexpr std::array denials{Denial::wrong_key, Denial::no_right, Denial::wraps_around, Denial::out_of_bounds};
constexpr std::uint32_t broken_rules = denials.size() + 1;

std::uint32_t fault_of(Denial denial) {
    return static_cast<std::uint32_t>(std::ranges::find(denials, denial) - denials.begin()) + 1;
}

Error ended_by_peer(std::uint32_t fault) {
    if (fault >= broken_rules) return protocol_error("says that this side broke the rules of their shared memory");
    return {std::errc::permission_denied,
            std::string("the peer says that this side ") + describe(denials.at(fault - 1))};
}

Ring ring_of_writer(const Mapping& memory, bool is_client) {
    return is_client ? memory.clients_ring() : memory.servers_ring();
}

LinkFacts facts_after_move(const LinkFacts& first) {
    LinkFacts facts;
    facts.local = first.local;
    facts.peer = first.peer;
    facts.serial = first.serial;
    facts.max_transfer = first.max_transfer;
    facts.max_head = first.max_head;
    facts.max_reads = max_reads;
    facts.has_atomics = true;
    facts.shares_memory = true;
    return facts;
}

} // namespace

ShmLink::ShmLink(const Parts& parts, LinkResources resources)
    : Pollable(parts.loop), loop_(parts.loop), keys_(static_cast<KeyTable&>(parts.first_link.domain())),
      memory_(std::move(resources.memory)), reader_(ring_of_writer(*memory_, !parts.is_client)),
      writer_(ring_of_writer(*memory_, parts.is_client)),
      growth_(loop_, writer_, reader_, std::move(resources.lease), [this] { wake_reader(); }),
      responder_(parts.events, keys_), sender_(responder_, writer_, growth_), receiver_(responder_),
      socket_(std::move(resources.socket)),
      watcher_(loop_, socket_.descriptor(), [this](int status, int) { on_bell(status); }),
      facts_(facts_after_move(parts.first_link.facts())) {
    responder_.max_own_reads = max_reads;
    responder_.max_peers_reads = max_reads;
}

LinkPtr ShmLink::make(const Parts& parts, LinkResources resources) {
    auto* link = new ShmLink(parts, std::move(resources));
    link->watcher_.watch(UV_READABLE);
    link->on_polling_stopped();
    if (!parts.is_client) link->ring_bell(); // the client waits for this
    return LinkPtr(link);
}

template <class Step> void ShmLink::fail_on_error(Step&& step) {
    try {
        step();
    } catch (const Denied& denied) {
        writer_.leave_fault(fault_of(denied.denial));
        fail(denied);
    } catch (const Error& error) {
        if (error == std::errc::protocol_error) writer_.leave_fault(broken_rules);
        fail(error);
    } catch (const std::bad_alloc&) {
        fail(no_memory());
    }
}

// The socket is read only at the next poll, so that a reply need not wait for that system call.
void ShmLink::on_bell(int status) {
    has_rung_ = true;
    if (status < 0) note_hang_up(); // libuv has stopped watching
    exchange();
    loop_.poll_again(*this);
}

void ShmLink::poll() {
    if (has_rung_) answer_bell();
    exchange();
}

void ShmLink::read_now() {
    was_caught_up_ = false; // or it would stop behind one message
    exchange();
    loop_.poll_again(*this);
}

void ShmLink::answer_bell() {
    has_rung_ = false;
    if (!socket_.answer_bell()) note_hang_up();
}

void ShmLink::note_hang_up() {
    state_ = std::max(state_, State::peer_gone);
    watcher_.watch(0);
}

void ShmLink::exchange() {
    fail_on_error([this] {
        if (state_ < State::failed) receive();
        if (state_ < State::peer_gone && responder_.has_output()) transmit();
    });
    if (state_ != State::open) end_if_over();
}

void ShmLink::on_polling_stopped() {
    if (state_ == State::ended) return;
    const bool output_can_wait = !responder_.has_output() || (sender_.is_blocked() && writer_.try_sleep());
    const bool may_sleep = output_can_wait && reader_.try_sleep();
    if (!may_sleep) loop_.poll_again(*this);
}

void ShmLink::receive() {
    const bool was_caught_up = std::exchange(was_caught_up_, false);
    bool owner_wants_to_run = false;
    std::size_t total = 0;
    while (total < bytes_per_turn) {
        if (reader_.give_room()) ring_bell();
        const std::optional<RingReader::Record> record = reader_.peek();
        if (!record) {
            was_caught_up_ = true;
            break;
        }
        // The owner may have a place for a larger message, once it has run.
        if (owner_wants_to_run && !RecordReceiver::is_small_message(*record)) break;
        if (reader_.reach_of(*record) >= resting_size) growth_.follow_peer();
        if (receiver_.take(*record)) owner_wants_to_run = true;
        reader_.pop(*record);
        total += space_for(record->body.size());
        // A message after a lull is likely to be alone, and looking for the next would cost it a cache miss.
        if (owner_wants_to_run && was_caught_up) break;
    }
    if (total != 0) note_traffic(total);
}

void ShmLink::push() {
    if (state_ != State::open || !responder_.has_output()) return;
    fail_on_error([this] { transmit(); });
    if (responder_.has_output()) loop_.poll_again(*this);
}

void ShmLink::transmit() {
    std::size_t total = 0;
    std::size_t noticed = 0;
    while (responder_.has_output() && total < bytes_per_turn) {
        const std::size_t space = sender_.write_record();
        if (space == 0) break;
        total += space;
        if (total - noticed >= bytes_per_notice) {
            noticed = total;
            wake_reader();
        }
    }
    wake_reader();
    if (total != 0) note_traffic(total);
}

std::byte* ShmLink::room_to_send(std::size_t size) {
    if (state_ != State::open || size > max_lone_message || !responder_.is_drained()) return nullptr;
    return writer_.make_room(size) ? writer_.body() : nullptr;
}

void ShmLink::send_at_once(std::size_t size) {
    writer_.commit({RecordType::message, size, static_cast<std::uint32_t>(size)});
    wake_reader();
    writer_.prepare_for(size);
    loop_.note_activity(*this);
}

void ShmLink::note_traffic(std::size_t bytes) {
    loop_.note_activity(*this);
    if (bytes >= bytes_per_notice) loop_.note_long_poll();
}

void ShmLink::wake_reader() {
    if (writer_.must_wake_reader()) ring_bell();
}

void ShmLink::ring_bell() {
    if (const int error = socket_.ring_bell()) fail(system_error(error, "waking the peer"));
}

void ShmLink::disconnect() {
    if (state_ != State::open) return;
    state_ = State::draining;
    loop_.poll_again(*this);
}

void ShmLink::end_if_over() {
    if (state_ == State::failed) {
        end(failure_);
    } else if (state_ == State::peer_gone && was_caught_up_) {
        end(or_no_memory([this] { return explain_hang_up(); }));
    } else if (state_ == State::draining && responder_.is_drained()) {
        end({}); // the peer keeps the memory, and reads what is left in it
    }
}

Error ShmLink::explain_hang_up() const {
    if (const std::uint32_t fault = reader_.fault()) return ended_by_peer(fault);
    if (receiver_.is_between_messages()) return {};
    return disconnected_in_message_error();
}

void ShmLink::fail(const Error& error) {
    if (state_ >= State::failed) return;
    state_ = State::failed;
    failure_ = error;
    loop_.poll_again(*this);
}

void ShmLink::end(const Error& error) {
    state_ = State::ended;
    watcher_.watch(0);
    responder_.events().on_end(error);
}

} // namespace uvrdma::detail::shm
