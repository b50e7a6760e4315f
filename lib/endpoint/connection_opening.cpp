#include "base/errors.hpp"
#include "endpoint/connection.hpp"

namespace uvrdma::detail {
namespace {

using namespace protocol;
using namespace std::chrono_literals;

constexpr auto first_nudge = 20ms;
constexpr auto last_nudge = 2500ms;

Error protocol_mismatch(std::string_view listeners_protocol) {
    return {std::errc::protocol_not_supported,
            "the listener speaks the " + std::string(listeners_protocol) + " protocol: set Options::protocol to match"};
}

Error rejection(std::string_view data) {
    const std::string shown = printable(data);
    return {Errc::rejected, "rejected by the listener" + (shown.empty() ? "" : ": " + shown)};
}

/// InfiniBand and RoCE say the same for a plain listener's bare "no" as for a request that never got to it.
Error unexplained_rejection() {
    return {Errc::rejected, "rejected with no reason: by the listener, or by its host if the listener is for another "
                            "address or has too many requests waiting"};
}

} // namespace

Connection::Connection(const SessionParts& session, std::shared_ptr<const Options> options)
    : session_(&session.members), loop_(session.loop), memory_(session.memory), options_(std::move(options)),
      outbox_(framer_, *memory_, counters_), transfers_(*memory_),
      inbox_(framer_.credits.own_window, transfers_, options_->max_message_size),
      sizer_(session.budget, framer_, [this] { wake(); }), max_queued_bytes_(options_->max_queued_bytes),
      is_framed_(options_->protocol == Protocol::framed) {}

LinkSettings Connection::prepare(Fabric& fabric, std::string_view user_data) {
    description_.transport = fabric.transport();
    ReceivePlan plan{options_->receive_size, options_->receive_count, options_->receive_count};
    if (!is_framed()) {
        sizer_.reserve(plan.size * plan.count, plan.max_count);
        return {*options_, plan, [data = std::string(user_data)](const LinkFacts&) { return data; }};
    }

    plan = fabric.frame_receives();
    sizer_.reserve(min_window, plan.max_count);
    framer_.credits.own_receives = Grants(plan.count);
    framer_.credits.own_window = Grants(min_window);
    Hello hello{.refunds_credit = true,
                .receives = static_cast<std::uint16_t>(plan.count),
                .frame_size = static_cast<std::uint16_t>(plan.size),
                .window = min_window,
                .max_message_size = options_->max_message_size,
                .data = std::string(user_data)};
    plan.count += reserved_receives;
    plan.max_count += reserved_receives;
    return {*options_, plan, [hello](const LinkFacts& facts) mutable {
                hello.lacks_device = !facts.has_device;
                hello.lacks_atomics = !facts.has_atomics;
                return encode(hello);
            }};
}

void Connection::connect(Fabric& fabric, const Address& peer, const std::optional<Address>& source, Completion opened) {
    is_active_ = true;
    description_.link.peer = peer;
    session_->join(shared_from_this());
    link_ = fabric.connect(peer, source, prepare(fabric, options_->private_data), *this);
    opened_ = std::move(opened);
}

void Connection::accept(Fabric& fabric, Incoming& incoming, const std::optional<Hello>& peer,
                        std::string_view user_data, Completion opened) {
    description_.link.peer = incoming.peer();
    description_.private_data = as_string(incoming.private_data());
    session_->join(shared_from_this());
    link_ = incoming.accept(fabric, prepare(fabric, user_data), *this);
    opened_ = std::move(opened);
    if (peer) run_or_note_end([&] { meet(*peer); });
}

void Connection::meet(const Hello& peer) {
    description_.private_data = peer.data;
    description_.peer_lacks_atomics = peer.lacks_atomics;
    peer_max_message_size_ = peer.max_message_size;
    framer_.start(*link_, peer);
    sizer_.start(*link_, peer.refunds_credit);
    outbox_.start(*link_, peer.lacks_device && !link_->facts().has_device);
    link_->note_framed_peer(!peer.lacks_device);
    // The connecting side's first frame lets the other speak; the answer ends the nudging.
    framer_.request_frame();
    const LinkFacts& facts = link_->facts();
    transfers_.set_awaiting_landmark(facts.devices_name_landmarks && !peer.lacks_device);
    if (const auto& own = facts.landmark) {
        Offer{own->address, own->rkey, 1}.encode(framer_.append(RecordType::landmark, offer_size));
    }
}

void Connection::on_established(Bytes private_data) {
    established_ = true;
    wake();
    if (!is_active_) return;
    run_or_note_end([&] {
        description_.private_data = as_string(private_data);
        if (!is_framed()) return;
        const auto hello = decode_hello(private_data);
        if (!hello || hello->verdict != Verdict::proceed) throw protocol_mismatch("plain");
        meet(*hello);
    });
}

void Connection::on_rejected(Bytes private_data) {
    note_end(or_no_memory([&] { return explain_rejection(private_data); }));
}

Error Connection::explain_rejection(Bytes private_data) {
    const auto hello = decode_hello(private_data);
    const std::string data = hello ? hello->data : as_string(private_data);
    if (hello && hello->verdict == Verdict::speaks_plain) return protocol_mismatch("plain");
    if (hello && hello->verdict == Verdict::speaks_framed) return protocol_mismatch("framed");
    if (!hello || hello->verdict == Verdict::rejected) description_.private_data = data;
    description_.suggests_fallback = hello && hello->verdict == Verdict::unable && hello->suggests_fallback;
    const bool is_unexplained = !hello && link_->facts().host_may_reject && printable(data).empty();
    return is_unexplained ? unexplained_rejection() : rejection(data);
}

void Connection::finish_opening() {
    bool has_opened = false;
    run_or_abort([&] { has_opened = become_open(); });
    if (has_opened) std::exchange(opened_, {})(Error());
}

bool Connection::become_open() {
    // A client that has spoken is known to be there, and waits for nothing more.
    if (!established_ || (is_framed() && !is_active_ && !heard_)) return false;
    if (link_end_ && !heard_ && is_framed()) return false;
    description_.link = link_->facts();
    if (is_framed() && description_.link.max_reads == 0) {
        note_end(protocol_error("allows no reads"));
        return false;
    }
    if (!is_framed()) peer_max_message_size_ = description_.link.max_transfer;

    may_post_ = heard_ || !description_.link.must_hear_first;
    session_->schedule_alive_check();
    const bool needs_nudging = is_active_ && description_.link.peer_may_overlook_start;
    if (needs_nudging && is_framed()) start_nudging(first_nudge);
    nudges_after_first_operation_ = needs_nudging && !is_framed();
    if (!may_post_ && options_->speak_first_after) {
        opening_timer_ = std::make_unique<Timer>(*loop_, [this] {
            may_post_ = stage_ < Stage::disconnecting;
            wake();
        });
        opening_timer_->start(*options_->speak_first_after);
    }
    if (is_framed()) pump(); // the peer waits for this, however long the user's callback takes
    stage_ = Stage::open;
    keep_owner();
    return true;
}

// Linux's siw accepts before it watches the socket. What arrives in between lies unread until more bytes come.
void Connection::start_nudging(std::chrono::milliseconds delay) {
    opening_timer_ = std::make_unique<Timer>(*loop_, [this, delay] {
        if (heard_ || was_answered_ || stage_ >= Stage::disconnecting) return opening_timer_.reset();
        wake();
        run_or_abort([&] {
            transfers_.nudge(*link_);
            if (delay < last_nudge) start_nudging(delay * 5);
        });
    });
    opening_timer_->start(delay);
}

void Connection::start_nudging_once() noexcept {
    nudges_after_first_operation_ = false;
    if (!heard_) run_or_abort([this] { start_nudging(first_nudge); });
}

void Connection::cancel(const Error& why) {
    opened_ = {};
    abort(why);
}

} // namespace uvrdma::detail
