// Every move of a connection from one Life to the next, in the order in which they happen.

#include "endpoint/checksums.hpp"
#include "endpoint/connection.hpp"
#include "endpoint/plain_channel.hpp"
#include "endpoint/rejection.hpp"
#include "transport/choice.hpp"

namespace uvrdma::detail {
namespace {

// What an ended connection takes of the budget beside its unread bytes, so that their number is bounded too.
constexpr std::size_t cost_of_ended_connection = kibibyte;

std::string describe_opening(const Description& opened) {
    std::string line = "connection with " + opened.link.peer.to_string() + ": open on " + to_string(opened.transport);
    if (!opened.link.device.empty()) line += ", on the device " + opened.link.device;
    if (opened.link.shares_memory) line += ", in shared memory";
    if (!opened.fallback_reason.empty()) line += " (" + opened.fallback_reason + ")";
    return line;
}

std::string describe_end(const Description& ended, const Counters& counters, const Error& error) {
    const auto bytes = [](std::uint64_t count, const char* how) { return std::to_string(count) + " bytes " + how; };
    return "connection with " + ended.link.peer.to_string() + (error ? ": failed after " : ": closed after ") +
           bytes(counters.bytes_sent, "sent, ") + bytes(counters.bytes_received, "received, ") +
           bytes(counters.bytes_written, "written and ") + bytes(counters.bytes_read, "read");
}

OperationPtr make_fence(std::uint64_t writes_before, std::uint64_t messages_before) {
    auto fence = std::make_unique<Operation>(Operation::Kind::fence);
    fence->writes_before = writes_before;
    fence->messages_before = messages_before;
    return fence;
}

} // namespace

Connection::Connection(const SessionParts& session, std::shared_ptr<const Options> options)
    : members_(&session.members), tally_(session.tally), loop_(session.loop), memory_(session.memory),
      options_(std::move(options)), budget_share_(session.budget), calls_(*this, *loop_, options_->max_queued_bytes) {
    Channel::Parts parts{*options_, description_, traffic_, transfers_, inbox_, session.budget, [this] { wake(); }};
    if (protocol() == Protocol::plain) {
        channel_ = std::make_unique<PlainChannel>(parts);
        return;
    }
    auto framed = std::make_unique<FramedChannel>(std::move(parts));
    framed_ = framed.get();
    channel_ = std::move(framed);
}

void Connection::connect(Fabric& fabric, const Address& peer, const std::optional<Address>& source, Completion opened,
                         Callback<void()> prepared) {
    life_ = prepared ? Life::preparing : Life::connecting;
    description_.link.peer = peer;
    members_->join(shared_from_this());
    update_holding();
    std::optional<std::string_view> user_data;
    if (!prepared) user_data = options_->private_data;
    link_ = fabric.connect(peer, source, prepare_link(fabric, user_data), *this);
    opened_ = std::move(opened);
    prepared_ = std::move(prepared);
}

void Connection::on_ready_to_request() {
    life_ = Life::prepared;
    wake();
}

void Connection::request(std::string_view user_data) {
    life_ = Life::connecting;
    run_or_note_end([&] { link_->request(channel_->make_private_data(link_->facts(), user_data)); });
}

void Connection::accept(Fabric& fabric, Incoming& incoming, std::shared_ptr<const Address> name,
                        std::string_view user_data, Completion opened) {
    life_ = Life::accepting;
    description_.was_accepted = true;
    peers_name_ = std::move(name);
    description_.link.peer = *peers_name_;
    const std::string request = as_string(incoming.private_data());
    description_.private_data = request;
    members_->join(shared_from_this());
    update_holding();
    LinkSettings settings = prepare_link(fabric, user_data);
    settings.asks_for_crc = server_asks_for_crc(*options_, incoming.peer(), as_bytes(request));
    link_ = incoming.accept(fabric, settings, *this);
    opened_ = std::move(opened);
    run_or_note_end([&] { apply_peers_terms(as_bytes(request), false); });
}

LinkSettings Connection::prepare_link(const Fabric& fabric, std::optional<std::string_view> user_data) {
    description_.transport = fabric.transport();
    const Channel::Terms terms = channel_->make_terms(fabric);
    budget_share_.reserve(terms.window);
    LinkSettings settings{*options_, terms.receives, {}};
    settings.asks_for_crc = options_->crc.value_or(false);
    if (!user_data) return settings;
    settings.make_private_data = [this, data = std::string(*user_data)](const LinkFacts& link) {
        return channel_->make_private_data(link, data);
    };
    return settings;
}

void Connection::on_established(Bytes private_data) {
    wake();
    if (life_ == Life::accepting) {
        life_ = Life::accepted;
    } else if (life_ == Life::connecting) {
        life_ = Life::connected;
        run_or_note_end([&] {
            description_.private_data = as_string(private_data);
            apply_peers_terms(private_data, true);
        });
    }
}

void Connection::apply_peers_terms(Bytes private_data, bool is_client) {
    channel_->apply_peers_terms(*link_, private_data);
    const LinkFacts& link = link_->facts();
    if (!offers_move(*options_, description_.transport, link)) return;
    if (description_.peer_offers_move) {
        const StartMove start_move = find_transport(description_.transport)->start_move;
        const std::uint16_t clients_port = is_client ? link.local.port() : peers_name_->port();
        move_ =
            start_move({*loop_, *link_, *this, budget_share_.budget(), [this] { wake(); }, is_client, clients_port});
    } else if (is_client && is_on_one_host(link.local, link.peer)) {
        note_unshared("the server does not offer it");
    }
}

void Connection::advance_move() {
    std::optional<Move::Result> result = move_->advance();
    if (!result) return;
    move_.reset();
    if (result->link) {
        framed_->move_to(*result->link);
        link_ = std::move(result->link);
    } else {
        note_unshared(result->obstacle);
    }
}

void Connection::note_unshared(const std::string& obstacle) {
    std::string& reason = description_.fallback_reason;
    reason += (reason.empty() ? "memory is not shared: " : "; memory is not shared: ") + obstacle;
}

void Connection::on_rejected(Bytes private_data) {
    note_end(or_no_memory([&] { return explain_rejection(private_data, link_->facts(), description_); }));
}

void Connection::cancel(const Error& why) {
    opened_ = {};
    calls_.outcome().mark_reported();
    abort(why);
}

bool Connection::is_ready_to_open() const {
    if (move_ || (life_ != Life::connected && life_ != Life::accepted)) return false;
    if (!framed_ || first_contact_.has_heard_peer()) return true;
    // A server waits for the client's first frame, which shows that the client is really there.
    return life_ == Life::connected && !link_end_;
}

void Connection::advance_opening() {
    if (life_ == Life::prepared && prepared_ && !link_end_) std::exchange(prepared_, {})();
    if (move_) run_or_note_end([this] { advance_move(); });
    if (!is_ready_to_open()) return;
    run_or_abort([this] { become_open(); });
    if (is_open()) std::exchange(opened_, {})(Error());
}

void Connection::become_open() {
    description_.link = link_->facts();
    if (peers_name_) description_.link.peer = description_.link.peer.with_port(peers_name_->port());
    if (const Error obstacle = channel_->open(description_.link)) {
        note_end(obstacle);
        return;
    }
    // The socket beside shared memory shows a dead peer by itself.
    if (!description_.link.shares_memory) members_->schedule_alive_check();
    if (!description_.link.must_receive_first) first_contact_.allow_speaking();
    if (!first_contact_.may_speak() && options_->speak_first_after) {
        first_contact_.allow_speaking_after(*loop_, *options_->speak_first_after, [this] { wake(); });
    }
    // The peer waits for the first frame, however long the user's callback takes.
    if (framed_) post_waiting();
    life_ = Life::open;
    description_.has_opened = true;
    ++tally_.connections_open;
    keep_owner();
    update_holding();
    loop_->log_info([this] { return describe_opening(description_); });
}

void Connection::set_referenced(bool is_referenced) {
    is_referenced_ = is_referenced;
    update_holding();
    if (is_open()) wake();
}

/// Whoever opens a connection holds the loop for it, and once it has ended, its last callbacks do.
bool Connection::needs_loop() const {
    if (is_opening(life_)) return false;
    if (has_ended(life_)) {
        if (layer_.has_job()) return is_referenced_ || layer_.needs_loop(); // its own calls end only after that
        return is_referenced_ && closing_timer_ && calls_.outcome().error() && !receiver_.has_reader();
    }
    if (is_referenced_ || !is_open()) return true;
    if (calls_.limits().queued_bytes() != 0 || calls_.has_due() || layer_.needs_loop()) return true;
    return has_work_on_its_way() && !grace_.is_over();
}

void Connection::update_holding() noexcept {
    if (!loop_->is_dispatching()) grace_.renew(); // no peer has prompted this call
    if (members_) members_->set_holding(*this, needs_loop());
}

bool Connection::lacks_receipts() const {
    return !receipts_.cover_messages(traffic_.counters().messages_sent) ||
           !receipts_.cover_writes(transfers_.writes_added());
}

/// The plain protocol has no fence, so only this side's device can tell.
bool Connection::has_work_on_its_way() const {
    return framed_ ? lacks_receipts() : link_->has_work_on_device();
}

void Connection::watch_work_on_its_way() {
    if (calls_.limits().queued_bytes() != 0 || !has_work_on_its_way()) return;
    const std::uint64_t messages = traffic_.counters().messages_sent;
    grace_.note_work(*loop_, messages + transfers_.writes_added(), [this] { wake(); });
    if (!framed_ || !transfers_.is_idle()) return; // one fence at a time
    transfers_.add(make_fence(transfers_.writes_added(), messages));
    has_new_progress_ = true;
}

void Connection::close() noexcept {
    if (!calls_.takes_callbacks()) return;
    if (is_opening(life_)) {
        abort(or_no_memory([] { return Error(std::errc::operation_canceled, "the session is closing"); }));
        return;
    }
    discard_arrivals();
    if (is_open()) run_or_abort([this] { start_closing(); });
    layer_.tell_closing();
    wake();
}

void Connection::close_after_loss() noexcept {
    channel_->forbid_clean_close();
    run_or_abort([this] { start_closing(); }); // the user has not asked for this close, and still gets messages
    wake();
}

void Connection::start_closing() {
    life_ = Life::draining;
    closing_timer_ = std::make_unique<Timer>(*loop_, [this] {
        link_->stop_receiving();
        note_end({std::errc::timed_out, "close timed out after " + describe_time(options_->close_timeout) +
                                            ": the peer has not taken all that was sent (close_timeout)"});
    });
    closing_timer_->start(options_->close_timeout);
}

/// The user may still answer the messages that came before the peer's close.
void Connection::answer_peers_close() {
    if (inbox_.can_advance() || layer_.has_job()) return;
    if (!receiver_.has_awaiting_reader() || !has_unread_messages()) {
        start_closing();
    } else if (!closing_timer_) {
        keep_open_while_reader_advances(options_->close_timeout / 2);
    }
}

/// The peer's close waits meanwhile, and must not time out.
void Connection::keep_open_while_reader_advances(std::chrono::milliseconds time_left) {
    constexpr std::chrono::milliseconds longest_stall{1000};
    const std::chrono::milliseconds time = std::min(time_left, longest_stall);
    closing_timer_ = std::make_unique<Timer>(
        *loop_, [this, rest = time_left - time, before = traffic_.counters().messages_received] {
            wake();
            if (rest.count() > 0 && traffic_.counters().messages_received != before) {
                keep_open_while_reader_advances(rest);
            } else {
                start_closing();
            }
        });
    closing_timer_->start(time);
}

void Connection::advance_closing() {
    const auto is_drained = [this] { return channel_->is_drained() && transfers_.is_idle(); };
    if (life_ == Life::open) answer_peers_close();
    // This comes before this side's close, because after that the peer may disconnect without answering.
    if (life_ == Life::draining && is_drained() && are_writes_in_doubt()) {
        transfers_.add(make_fence(transfers_.writes_added(), 0));
    }
    if (life_ == Life::draining && is_drained() && channel_->try_send_close()) life_ = Life::awaiting_peer;
    if (life_ == Life::awaiting_peer && channel_->try_confirm_close()) life_ = Life::confirming;
    if (life_ == Life::confirming && is_drained()) {
        life_ = Life::disconnecting;
        first_contact_.stop_timer();
        link_->disconnect();
    }
}

/// The peer may have closed before the writes arrived, so its close proves nothing. The plain protocol has no fence.
bool Connection::are_writes_in_doubt() const {
    return framed_ && !receipts_.cover_writes(transfers_.writes_added());
}

void Connection::on_end(const Error& error) {
    if (!move_ || !move_->has_left_first_link()) note_end(error);
}

void Connection::note_end(const Error& error) {
    if (!link_end_) link_end_ = error;
    wake();
}

Error Connection::explain_orderly_end() const {
    if (is_opening(life_)) return disconnected_in_handshake_error();
    if (!channel_->is_clean_end({})) return {std::errc::connection_reset, "the peer disconnected without closing"};
    if (are_writes_in_doubt()) return {std::errc::connection_reset, "the peer left before confirming the last writes"};
    return {Errc::closed, "the peer has closed"};
}

void Connection::act_on_link_end() {
    collect_finished();
    const Error link_error = *link_end_;
    const Error cause = link_error ? link_error : or_no_memory([this] { return explain_orderly_end(); });
    const Error error = about(cause);
    if (is_opening(life_)) {
        abort(error);
        return;
    }
    if (channel_->is_clean_end(link_error) && !are_writes_in_doubt()) {
        receipts_.note_graceful_close();
    } else {
        calls_.outcome().note(error);
    }
    end(error);
}

void Connection::abort(const Error& why) noexcept {
    if (life_ == Life::closed) return;
    end_at_once(why);
    if (has_unread_messages() || layer_.has_job()) calls_.outcome().note(why);
    discard_arrivals();
    wake();
}

void Connection::abort_operations(const Error& why) noexcept {
    if (link_) link_->stop_receiving();
    end_at_once(why);
}

/// `abort` comes here directly: it wants no messages, and its link may have thrown, after which no call is allowed.
void Connection::end_at_once(const Error& why) noexcept {
    if (has_ended(life_)) return;
    calls_.outcome().note(why);
    if (!loop_->is_inherited()) {
        end(why);
    } else if (link_) {
        note_end(why); // the link is the parent's, until this process takes over
    }
    wake();
}

void Connection::abort_for_lack_of_memory() noexcept {
    abort(about(no_memory()));
}

void Connection::end(const Error& for_operations) {
    collect_finished();
    OperationQueue unfinished;
    drop_link(unfinished);
    life_ = Life::ended;
    update_holding();
    while (!unfinished.empty()) {
        OperationPtr operation = unfinished.pop();
        if (!operation->is_from_user()) continue;
        operation->error = for_operations;
        if (!operation->has_callback()) {
            calls_.outcome().note(for_operations);
            calls_.outcome().note_lost_work();
        }
        calls_.finish(std::move(operation));
    }
}

void Connection::drop_link(OperationQueue& unfinished) {
    if (is_opening(life_) && has_reached_peer()) description_.had_reached_peer = true;
    move_.reset();
    link_.reset();
    link_end_.reset();
    is_quiet_ = false;
    release_owner();
    first_contact_.stop_timer();
    closing_timer_.reset();
    grace_ = {};
    prepared_ = {};
    inbox_.stop();
    channel_->stop(unfinished);
    transfers_.stop(unfinished);
    if (has_unconfirmed_work()) calls_.outcome().note_lost_work();
    keep_budget_for_unread();
}

void Connection::discard_arrivals() {
    inbox_.discard();
    layer_.cancel_job();
}

void Connection::keep_budget_for_unread() {
    budget_share_.keep_only(has_unread_messages() ? cost_of_ended_connection + inbox_.unread_bytes() : 0);
}

/// After a failure, a program that does not receive must not wait for ever to hear of it. Nor may a coroutine that has
/// stopped receiving leave its endpoint behind.
void Connection::wait_for_reader() {
    closing_timer_ = std::make_unique<Timer>(*loop_, [this] {
        if (receiver_.has_reader()) {
            wait_for_reader();
        } else {
            drop_unread_messages();
        }
    });
    closing_timer_->start(options_->close_timeout);
    update_holding();
}

void Connection::drop_unread_messages() {
    const Error cause =
        calls_.outcome().error() ? calls_.outcome().error() : about({Errc::closed, "the peer has closed"});
    calls_.log_loss({cause.code(), cause.message() +
                                       "; its last messages were dropped, because nothing received them within " +
                                       describe_time(options_->close_timeout) + " (close_timeout)"});
    calls_.outcome().mark_reported();
    discard_arrivals();
    wake();
}

void Connection::run_last_callbacks() {
    if (has_unread_messages()) {
        keep_budget_for_unread();
        const bool may_go_unread = calls_.outcome().error() || receiver_.depends_on_reader();
        if (may_go_unread && !closing_timer_) run_or_abort([this] { wait_for_reader(); });
        return;
    }
    if (layer_.has_job()) return;
    const bool is_new_end = life_ != Life::closed;
    if (is_new_end) leave_session();
    // Destroyed last, because its captures may do anything.
    const Receiver::Callbacks callbacks = receiver_.take_callbacks();
    const bool is_awaited = opened_ || calls_.has_on_close();
    receiver_.return_unfilled_loan();
    if (opened_) std::exchange(opened_, {})(calls_.outcome().error());
    const bool is_heard = layer_.tell_end() || is_awaited;
    if (is_new_end && !is_heard) calls_.log_unheard_end();
    // Otherwise another run is due, for the callbacks that have just been queued.
    if (!calls_.has_due()) calls_.call_on_close();
}

void Connection::leave_session() {
    life_ = Life::closed;
    closing_timer_.reset();
    peers_name_.reset();
    discard_arrivals();
    budget_share_.keep_only(0);
    calls_.note_over();
    if (description_.has_opened) {
        --tally_.connections_open;
        if (calls_.outcome().error()) ++tally_.connections_failed;
        loop_->log_info([this] { return describe_end(description_, traffic_.counters(), calls_.outcome().error()); });
    }
    std::exchange(members_, nullptr)->leave(*this);
}

/// No `on_close` will run.
void Connection::log_abandonment() noexcept {
    const auto destroyed = [] {
        return Error(std::errc::connection_aborted, "its session was destroyed before it closed");
    };
    calls_.outcome().note(about(or_no_memory(destroyed)));
    calls_.log_unheard_end();
    loop_->log_info([this] { return describe_end(description_, traffic_.counters(), calls_.outcome().error()); });
}

void Connection::abandon() noexcept {
    const bool has_let_program_end = is_open() && !holds_loop();
    if (has_let_program_end) link_->keep_sent_data();
    OperationQueue unfinished;
    drop_link(unfinished);
    while (!unfinished.empty()) {
        OperationPtr operation = unfinished.pop();
        if (operation->kind == Operation::Kind::send) calls_.outcome().note_lost_work();
        calls_.finish(std::move(operation));
    }
    if (description_.has_opened) log_abandonment();
    discard_arrivals();
    budget_share_.keep_only(0);
    peers_name_.reset();
    life_ = Life::closed;
    calls_.note_over();
    members_ = nullptr;
}

void Connection::drop_callbacks() noexcept {
    const Completion opened = std::move(opened_);
    layer_.detach();
    calls_.drop_callbacks();
    receiver_.drop_callbacks();
}

} // namespace uvrdma::detail
