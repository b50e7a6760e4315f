#include "transport/verbs/verbs_link.hpp"

#include "base/errors.hpp"
#include "loop/system_errors.hpp"
#include "transport/verbs/escape_hatch.hpp"
#include "transport/verbs/failures.hpp"
#include "transport/verbs/immediates.hpp"

namespace uvrdma::detail::verbs {
namespace {

constexpr int completions_per_batch = 32;
// Destroying a queue pair takes several calls to the kernel, and on an adapter to its firmware.
constexpr int effort_of_teardown = 32;
// After a key was refused, the two sides wait so long for each other's disconnect.
constexpr std::chrono::milliseconds wait_of_keys_user{250};
constexpr std::chrono::milliseconds wait_of_keys_owner{2000};

} // namespace

VerbsLink::VerbsLink(Context& context, const LinkSettings& settings, LinkEvents& events)
    : Pollable(context.loop()), loop_(context.loop()), events_(&events), plan_(settings.queues),
      is_framed_(settings.options.protocol == Protocol::framed), is_for_move_(settings.is_for_move) {
    opening_ = std::make_unique<Opening>(context, settings, static_cast<Opening::Owner&>(*this), id_, facts_);
}

LinkPtr VerbsLink::connect(Context& context, const Address& peer, const std::optional<Address>& source,
                           const LinkSettings& settings, LinkEvents& events) {
    auto* link = new VerbsLink(context, settings, events);
    LinkPtr owner(link);
    link->opening_->connect(peer, source, settings.options);
    return owner;
}

LinkPtr VerbsLink::accept(Context& context, CmId& id, const CmEvent& event, const LinkSettings& settings,
                          LinkEvents& events) {
    auto* link = new VerbsLink(context, settings, events);
    LinkPtr owner(link);
    link->state_ = State::accepting;
    link->opening_->accept(id, event, settings.options);
    return owner;
}

void VerbsLink::destroy() noexcept {
    loop_.stop_polling(*this);
    loop_.note_effort(effort_of_teardown);
    if (device_) device_->remove(*this);
    if (id_) id_.set_handler(nullptr);
    nudger_.stop();
    disconnect_timer_.reset();
    is_abandoned_ = true;
    if (opening_) {
        opening_->abandon();
    } else {
        delete this;
    }
}

VerbsLink::~VerbsLink() {
    if (id_ && queues_) rdma_disconnect(id());
    lender_.reset();
    queues_.reset();
    sends_.reset();
    receives_.reset();
    pool_.reset();
    id_.reset();
    if (device_) device_->trim_staging();
}

const QueuePair& VerbsLink::create_queues(std::shared_ptr<Device> device, const CmId& id, bool is_keyless) {
    device_ = std::move(device);
    device_->add(*this);
    is_iwarp_ = device_->is_iwarp();
    const std::size_t send_pieces = is_framed_ ? SendQueue::most_pieces(*device_) : max_foreign_pieces;
    ProtectionDomain& domain = is_keyless ? device_->keyless_domain() : device_->domain();
    queues_.emplace(*device_, domain, id.get(), static_cast<DeviceUser&>(*this), plan_, send_pieces);
    facts_.max_head = is_framed_ ? plan_.receive_size : small_chunk_size;
    pool_.emplace(ChunkPool::Origin{loop_, domain}, facts_.max_head, Need::essential);
    // The receives are posted before the handshake, since on iWARP a message that finds no receive is fatal.
    receives_.emplace(*pool_, plan_.receive_size, !is_framed_);
    if (is_for_move_) receives_->post_for_one_message(queues_->get(), move_test_size);
    receives_->post_first(queues_->get(), plan_.receives);
    sends_.emplace(*device_, *pool_, *queues_, *events_, !is_framed_);
    if (const int error = queues_->arm()) throw system_error(error, "ibv_req_notify_cq");
    return *queues_;
}

void VerbsLink::hand_to(LinkEvents& events) {
    events_ = &events;
    sends_->hand_to(events);
}

void VerbsLink::on_cm_event(const CmEvent& event) try {
    if ((opening_ && opening_->holds_back(event)) || state_ == State::ended) return;
    if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL && device_) {
        device_->end_as_lost();
    } else if (opening_) {
        advance_opening(event);
    } else if (event.type == RDMA_CM_EVENT_DISCONNECTED) {
        was_disconnected_ = true;
        drain_and_end();
    } else if (event.type == RDMA_CM_EVENT_UNREACHABLE || event.type == RDMA_CM_EVENT_ADDR_CHANGE) {
        take_hint(event);
    } else if (event.type != RDMA_CM_EVENT_ESTABLISHED && event.type != RDMA_CM_EVENT_TIMEWAIT_EXIT) {
        note_failure(describe_failure(event));
        drain_and_end();
    }
} catch (const Error& error) {
    end(error);
} catch (const std::bad_alloc&) {
    end(no_memory());
}

void VerbsLink::advance_opening(const CmEvent& event) {
    switch (opening_->advance(event)) {
    case Opening::Progress::under_way: break;
    case Opening::Progress::awaits_request: events_->on_ready_to_request(); break;
    case Opening::Progress::established: establish(event); break;
    case Opening::Progress::disconnected: end({}); break;
    case Opening::Progress::rejected:
        state_ = State::ended;
        events_->on_rejected(as_bytes(event.private_data));
        break;
    }
}

void VerbsLink::establish(const CmEvent& event) {
    const std::unique_ptr<Opening> opening = std::move(opening_);
    opening->finish(event);
    const bool is_connector = state_ == State::connecting;
    if (is_connector && is_iwarp_) nudger_.expect_deaf_peer();
    state_ = State::open;
    events_->on_established(is_connector ? as_bytes(event.private_data) : Bytes());
    loop_.poll_again(*this); // completions can come before this event
}

/// The kernel sends these events for changes in its own tables, which the device may well outlive.
void VerbsLink::take_hint(const CmEvent& event) {
    take_sign_of_life();
    hint_ = event.type == RDMA_CM_EVENT_ADDR_CHANGE ? "the local address has moved to another device"
                                                    : "the peer answers no ARP, or its hardware address has changed";
    if (state_ == State::open && is_framed_ && !is_iwarp_) probe_peer();
}

void VerbsLink::probe_peer() {
    if (sends_->awaits_answer()) return;
    WorkPtr probe = make_work(WorkKind::read);
    fences_.make(*probe);
    sends_->post_own(std::move(probe));
    push();
}

Error VerbsLink::check_foreign(Bytes request) const {
    return check_pieces(request, device_->limits(), queues_->capacity().max_send_sge);
}

bool VerbsLink::wants_registration(WorkKind kind, std::size_t size) {
    if (!sends_->wants_registration(kind, size)) return false;
    find_out_about_windows(*device_, *id()); // the registration is kept, and a message may use it next
    return true;
}

void VerbsLink::post(WorkPtr work) {
    nudger_.note_work();
    sends_->post(std::move(work));
}

/// Returns whether the peer has been heard since the last call. For each message, polling only sets a flag.
bool VerbsLink::take_sign_of_life() {
    if (!std::exchange(has_sign_of_life_, false)) return false;
    silent_checks_ = 0;
    hint_ = nullptr;
    nudger_.note_peer_heard();
    return true;
}

void VerbsLink::nudge() try {
    if (take_sign_of_life() || state_ != State::open) return;
    WorkPtr work = make_work(WorkKind::write);
    work->rkey = rkey_of_nothing;
    sends_->post_own(std::move(work));
    push();
} catch (const std::bad_alloc&) {
    end(no_memory());
}

void VerbsLink::push() {
    if (!sends_->has_waiting() || is_stopping_ || state_ == State::ended) return;
    if (fork_detector_.has_forked()) {
        fail_soon(forked_error());
        return;
    }
    loop_.note_activity(*this);
    try {
        sends_->push();
    } catch (const Error& error) {
        on_post_failure(error);
    }
}

std::byte* VerbsLink::room_to_send(std::size_t size) {
    if (state_ != State::open || is_stopping_ || fork_detector_.has_forked()) return nullptr;
    return sends_->room_to_send(size);
}

void VerbsLink::send_at_once(std::size_t size) {
    const int error = sends_->send_at_once(size);
    if (error != 0) [[unlikely]] {
        on_post_failure(describe_failed_post(error, "ibv_post_send"));
    }
    loop_.note_activity(*this);
}

[[gnu::cold]] void VerbsLink::on_post_failure(const Error& error) {
    // Drivers refuse a post after the peer's close, each with its own errno value. The events that follow explain it.
    if (error == std::errc::not_connected || queues_->has_stopped()) {
        was_flushed_ = true;
    } else {
        note_failure(error);
    }
    stop_soon();
}

Loan VerbsLink::lend(const Unsent& unsent) {
    if (state_ != State::open || is_stopping_ || fork_detector_.has_forked()) return {Loan::Verdict::impossible};
    const bool may_bind = !plan_.is_small; // the requests of a small queue pair have no room for that
    if (!lender_) lender_ = std::make_unique<Lender>(loop_, *device_, *id(), *sends_, may_bind);
    return lender_->lend(unsent);
}

std::size_t VerbsLink::keep_extra_receives(std::size_t count) try {
    const bool may_post = state_ == State::open && !is_stopping_;
    const std::size_t most =
        may_post ? queues_->capacity().max_recv_wr - plan_.receives : receives_->kept_extra_count();
    return receives_->keep_extra(queues_->get(), std::min(count, most));
} catch (const Error& error) {
    on_post_failure(error);
    return receives_->kept_extra_count();
}

void VerbsLink::disconnect() {
    if (state_ != State::open) return;
    state_ = State::draining;
    loop_.poll_again(*this);
}

void VerbsLink::note_framed_peer(bool has_device) {
    peer_answers_from_loop_ = !has_device;
    if (has_device && is_iwarp_) fences_.await_first_frame();
    if (!has_device) nudger_.stop();
}

void VerbsLink::check_alive() {
    // A plain peer may allow no reads. An adapter answers a read without its host's program.
    if (state_ != State::open || !is_framed_) return;
    take_sign_of_life();
    ++silent_checks_;
    if (silent_checks_ == 1) return; // the peer has been heard since the last check
    if (silent_checks_ == checks_per_keep_alive_timeout - 1 && !peer_answers_from_loop_) {
        poll(); // among many links, this one's event may not have had its turn
        if (take_sign_of_life() || state_ != State::open) return;
        fail_soon(with_diagnosis(silent_peer_error()));
        stop_receiving();
        return;
    }
    probe_peer();
}

std::size_t VerbsLink::registered_bytes() const {
    if (!sends_) return 0;
    const std::size_t for_loans = lender_ ? lender_->registered_bytes() : 0;
    return pool_->registered_bytes() + receives_->registered_bytes() + sends_->registered_bytes() + for_loans;
}

void VerbsLink::on_completion_event() {
    queues_->on_event();
    if (is_abandoned_) return;
    // On InfiniBand a message can overtake the handshake's last packet.
    if (state_ == State::accepting && !is_iwarp_) rdma_notify(id(), IBV_EVENT_COMM_EST);
    // The queue is armed again in `on_polling_stopped`, after the reply has gone out.
    loop_.poll_again(*this);
    poll();
}

void VerbsLink::on_woken() try {
    if (state_ == State::ended || !failure()) return;
    if (state_ < State::open) {
        end(describe_failure(*failure()));
    } else {
        drain_and_end();
    }
} catch (const std::bad_alloc&) {
    end(no_memory());
}

void VerbsLink::on_device_lost(const Error& why) {
    stop_receiving();
    lender_.reset(); // a bound window would keep the device from revoking its registration
    end(why);
}

/// Returns whether there were any completions.
[[gnu::always_inline]] inline bool VerbsLink::poll_batch() {
    if (fork_detector_.has_forked()) [[unlikely]] {
        fail_soon(forked_error());
        return false;
    }
    std::array<ibv_wc, completions_per_batch> batch;
    if (sends_->awaits_answer()) {
        for (ibv_wc& completion : batch) completion.byte_len = 0; // mana leaves that of a read as it is
    }
    const int count = ibv_poll_cq(queues_->completions(), completions_per_batch, batch.data());
    if (count <= 0) {
        if (count < 0) fail_soon(system_error(EIO, "ibv_poll_cq"));
        return false;
    }
    for (const ibv_wc& completion : std::span(batch).first(static_cast<std::size_t>(count))) {
        const bool is_message = completion.status == IBV_WC_SUCCESS && ReceiveQueue::is_receive(completion.wr_id) &&
                                receives_->has_message(completion) && (completion.wc_flags & IBV_WC_WITH_IMM) == 0;
        if (is_message) {
            has_sign_of_life_ = true;
            events_->on_receive(receives_->take(completion), 0);
        } else {
            on_other_completion(completion);
        }
    }
    if (is_stopping_) return true;
    if (const int error = receives_->repost(queues_->get())) {
        on_post_failure(describe_failed_post(error, "ibv_post_recv"));
    }
    return true;
}

void VerbsLink::on_other_completion(const ibv_wc& completion) {
    if (completion.status != IBV_WC_SUCCESS) {
        on_failed_completion(completion);
    } else if (ReceiveQueue::is_receive(completion.wr_id)) {
        on_unusual_receive(completion);
    } else {
        on_send_completion(completion);
    }
}

void VerbsLink::on_send_completion(const ibv_wc& completion) {
    if (has_failed_send_) return;
    const bool is_stray = !sends_->expects(completion);
    if (is_stray || sends_->lacks_answer(completion.wr_id)) {
        has_failed_send_ = true;
        fail_soon(is_stray ? describe_stray_completion(completion) : unfinished_read_error());
        return;
    }
    if (sends_->ends_loan(completion.wr_id)) lender_->on_window_invalidated();
    const bool was_answered = sends_->on_completion(completion.wr_id);
    // On iWARP a send completes when TCP has taken it, which says nothing of the peer.
    if (was_answered || !is_iwarp_) has_sign_of_life_ = true;
    if (!is_framed_ && sends_->is_drained()) events_->on_device_drained();
}

/// Takes a message or a write with immediate data, and ends the link for anything else.
void VerbsLink::on_unusual_receive(const ibv_wc& completion) {
    const bool has_immediate = receives_->has_immediate(completion);
    if (!has_immediate || is_framed_) {
        receives_->disown_completions();
        fail_soon(has_immediate ? protocol_error("wrote or sent with immediate data")
                                : describe_stray_completion(completion));
        return;
    }
    const bool is_write =
        is_of_write(completion, receives_->receive_of(completion), receives_->mark(), *device_, *id());
    has_sign_of_life_ = true;
    events_->on_immediate({ntohl(completion.imm_data), is_write, completion.byte_len});
    if (is_write) {
        receives_->skip(completion);
    } else {
        events_->on_receive(receives_->take(completion), 0);
    }
}

void VerbsLink::on_failed_completion(const ibv_wc& completion) {
    const bool is_send = !ReceiveQueue::is_receive(completion.wr_id);
    is_stopping_ = true;
    if (completion.status == IBV_WC_WR_FLUSH_ERR) {
        was_flushed_ = true;
    } else if (!failure_) {
        failure_ = describe_failure(completion.status, is_send && sends_->is_atomic(completion.wr_id));
        was_refused_ = completion.status == IBV_WC_REM_ACCESS_ERR;
        if (failure_ == std::errc::timed_out || failure_ == std::errc::io_error) failure_ = with_diagnosis(failure_);
    }
    // Later completions would pass for those of the unsignalled requests before them.
    if (is_send) has_failed_send_ = true;
}

// Without `noinline`, GCC would split off the first test, at the cost of a call.
[[gnu::noinline]] void VerbsLink::poll() try {
    if (state_ != State::open && state_ != State::draining) return;
    if (poll_batch()) {
        loop_.poll_again(*this);
        if (sends_->has_waiting()) push();
    }
    if (state_ != State::open || is_stopping_) [[unlikely]] {
        end_if_done();
    }
} catch (const std::bad_alloc&) {
    end(no_memory());
}

[[gnu::noinline]] void VerbsLink::end_if_done() {
    // The framed protocol ends with a fence, and leaves its last sends unsignalled.
    const bool is_drained = state_ == State::draining && (is_framed_ || sends_->is_drained());
    if (is_drained) was_disconnected_ = true;
    if (is_stopping_ || is_drained) drain_and_end();
}

void VerbsLink::on_polling_stopped() {
    if (state_ != State::open && state_ != State::draining) return;
    if (const int error = queues_->arm()) {
        end(system_error(error, "ibv_req_notify_cq"));
        return;
    }
    poll(); // what came before the arming raises no event
}

void VerbsLink::note_failure(const Error& error) {
    if (!failure_) failure_ = error;
}

[[gnu::cold]] void VerbsLink::fail_soon(const Error& error) {
    note_failure(error);
    stop_soon();
}

Error VerbsLink::with_diagnosis(const Error& error) const {
    if (hint_ && !has_sign_of_life_) return {error.code(), error.message() + "; the kernel says that " + hint_};
    return with_likely_cause(error, *id(), sends_->longest_unfinished());
}

void VerbsLink::stop_soon() {
    is_stopping_ = true;
    loop_.poll_again(*this);
}

void VerbsLink::stop_receiving() noexcept try {
    if ((state_ != State::open && state_ != State::draining) || fork_detector_.has_forked()) return;
    is_stopping_ = true;
    rdma_disconnect(id());
    while (poll_batch()) {}
} catch (const std::bad_alloc&) {
    end(no_memory());
}

void VerbsLink::drain_and_end() {
    is_stopping_ = true;
    while (poll_batch()) {} // the messages that have arrived come before the end
    device_->collect_failures();
    if (const auto event = failure()) note_failure(describe_failure(*event));
    // On iWARP a flush is also how a disconnect begins. Elsewhere, only a failure flushes.
    const bool has_unexplained_flush = was_flushed_ && !was_disconnected_ && !is_iwarp_ && !failure_;
    if (has_unexplained_flush) {
        failure_ =
            with_diagnosis({std::errc::io_error, "the queue pair failed with no stated cause, as it does when the "
                                                 "link drops or the peer reaches for memory that is not open to it"});
    }
    const bool can_tell_death = is_framed_ && !is_iwarp_;
    const bool may_be_about_key = has_unexplained_flush || failure_ == std::errc::permission_denied;
    if (can_tell_death && !was_disconnected_ && (may_be_about_key || disconnect_timer_)) {
        await_disconnect();
    } else if (!was_refused_) {
        end(failure_);
    } else if (can_tell_death) {
        end(dying_peer_error());
    } else {
        end({failure_.code(), failure_.message() + ", or its process is ending"});
    }
}

/// A process that dies can lose its keys before its queue pair, and then disconnects at once. So an owner that lives
/// leaves the disconnect to the side whose key it has refused, which can then tell the two apart.
void VerbsLink::await_disconnect() {
    if (disconnect_timer_) return;
    disconnect_timer_ = std::make_unique<Timer>(loop_, [this] { end(failure_); });
    disconnect_timer_->start(was_refused_ ? wait_of_keys_user : wait_of_keys_owner);
}

void VerbsLink::end(const Error& error) {
    if (state_ == State::ended) return;
    state_ = State::ended;
    events_->on_end(error);
}

} // namespace uvrdma::detail::verbs
