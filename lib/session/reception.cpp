#include "session/reception.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

/// Whether a connection failed for a limit on memory, which the user can raise.
bool is_a_limit(const Error& error) {
    return error == Errc::locked_memory || error == std::errc::no_buffer_space;
}

} // namespace

void Applicant::run() noexcept {
    is_due = false;
    if (reception && handshake) reception->advance(*this);
}

void Applicant::on_sent_away(WaitingRoom::Cause cause) noexcept {
    reception->on_sent_away(*this, cause);
}

Reception::Reception(SessionCore& session, std::shared_ptr<const Options> options, const std::string& address,
                     std::shared_ptr<Switchboard> switchboard, Owner& owner)
    : session_(session), loop_(session.loop()), options_(std::move(options)), address_(address),
      switchboard_(std::move(switchboard)), owner_(owner),
      room_(*loop_, options_->timeout, [&owner] { owner.on_room(); }) {}

bool Reception::has_room(std::size_t waiting, bool insist) {
    const auto is_full = [&] { return waiting + room_.size() >= options_->max_handshakes; };
    if (insist && is_full() && room_.first()) room_.send_away_if_stalled(*room_.first());
    return !is_full();
}

std::shared_ptr<Applicant> Reception::admit(ArrivalPtr& arrival) {
    auto applicant = std::make_shared<Applicant>();
    std::list place{applicant};
    room_.enter(*applicant);
    applicant->reception = this;
    applicant->loop = loop_;
    applicant->peer = arrival->name ? *arrival->name : arrival->incoming->peer();
    applicant->arrival = std::move(arrival);
    applicant->place = place.begin();
    applicants_.splice(applicants_.end(), place);
    return applicant;
}

void Reception::open(Applicant& applicant, std::string_view private_data) noexcept {
    Error error = try_to_open(applicant, private_data);
    while (WaitingRoom::Guest* holder = is_a_limit(error) ? room_.first_holder_of_memory() : nullptr) {
        if (!room_.send_away_if_stalled(*holder)) {
            error = failure_of([&] { applicant.arrival->approval = private_data; });
            if (error) break;
            applicant.postponed = std::move(applicant.arrival);
            ++postponed_count_;
            return;
        }
        error = try_to_open(applicant, private_data);
    }
    if (error) {
        // A limit must not hide behind a fallback.
        give_up(applicant, error, !is_a_limit(error) && has_fallback_for(*applicant.arrival->incoming));
        return;
    }
    applicant.arrival.reset();
    applicant.note_step();
}

Error Reception::try_to_open(Applicant& applicant, std::string_view private_data) noexcept {
    return failure_of([&] {
        auto handshake = std::make_unique<Handshake>(session_, options_, [this, &applicant] {
            applicant.is_due = true;
            loop_->schedule(applicant);
        });
        const Arrival& arrival = *applicant.arrival;
        if (arrival.must_prove) {
            handshake->ask_for_proof(*arrival.incoming);
        } else {
            handshake->accept(*arrival.incoming, arrival.name, private_data, {switchboard_, applicant.has_keys});
        }
        applicant.handshake = std::move(handshake);
    });
}

void Reception::take_up(Applicant& postponed) noexcept {
    postponed.arrival = std::move(postponed.postponed);
    --postponed_count_;
}

// The newest comes first, or a crowd that came before it would stall once more, ahead of it.
void Reception::open_postponed() noexcept {
    while (has_postponed()) {
        const auto is_postponed = [](const auto& applicant) { return applicant->postponed != nullptr; };
        const auto newest = *std::find_if(applicants_.rbegin(), applicants_.rend(), is_postponed);
        take_up(*newest);
        const std::string private_data = std::move(newest->arrival->approval).value_or("");
        open(*newest, private_data);
        if (newest->postponed) return;
    }
}

void Reception::advance(Applicant& applicant) noexcept {
    using Progress = Handshake::Progress;
    Handshake& handshake = *applicant.handshake;
    std::shared_ptr<Connection> connection;
    const Error error = failure_of([&] {
        const unsigned steps_before = handshake.step_count();
        const Progress progress = handshake.advance();
        if (handshake.step_count() != steps_before) applicant.note_step();
        if (progress == Progress::has_agreed) connection = handshake.open();
        if (progress == Progress::has_proof) pass_proof_on(applicant);
        if (progress == Progress::has_ended) forget(applicant);
    });
    if (error) give_up(applicant, error);
    if (!connection) return;
    const auto callback = std::move(applicant.callback);
    forget(applicant);
    ++session_.tally().connections_accepted;
    owner_.on_opened(connection, callback.get());
}

void Reception::pass_proof_on(Applicant& applicant) {
    Handshake::Proven proven = applicant.handshake->take_proof();
    const bool has_left_first_link = proven.incoming != nullptr;
    owner_.on_proven(std::move(proven), applicant.peer);
    if (has_left_first_link) forget(applicant);
}

void Reception::on_sent_away(Applicant& applicant, WaitingRoom::Cause cause) noexcept {
    const auto describe = [&] {
        return Error(std::errc::timed_out,
                     cause == WaitingRoom::Cause::timeout
                         ? "the handshake was not finished within " + describe_time(options_->timeout)
                         : "the handshake stalled while others waited");
    };
    give_up(applicant, or_no_memory(describe));
}

void Reception::give_up(Applicant& applicant, const Error& why, bool suggests_fallback) noexcept {
    if (applicant.postponed) take_up(applicant);
    if (applicant.arrival) {
        turn_away(*applicant.arrival->incoming, protocol::Verdict::unable, why, suggests_fallback);
    } else {
        note_lost(applicant.peer, why);
    }
    if (const auto callback = std::move(applicant.callback)) {
        callback->fail_soon(or_no_memory([&] { return in_context("client " + applicant.peer.to_string(), why); }));
    }
    forget(applicant);
}

void Reception::forget(Applicant& applicant) noexcept {
    applicant.acceptor = nullptr;
    applicant.reception = nullptr;
    applicant.arrival.reset();
    applicant.handshake.reset();
    applicant.leave();
    applicants_.erase(applicant.place);
}

bool Reception::has_fallback_for(const Incoming& incoming) const {
    return can_fall_back(options_->transport, incoming.transport());
}

void Reception::turn_away(Incoming& incoming, protocol::Verdict verdict, const Error& why,
                          bool suggests_fallback) noexcept {
    ++session_.tally().connections_refused;
    log(incoming.peer(), why);
    // Without memory for the answer, the client is dropped unanswered.
    failure_of([&] {
        const protocol::Hello refusal{.verdict = verdict,
                                      .suggests_fallback = suggests_fallback,
                                      .speaks_tls = verdict == protocol::Verdict::denied,
                                      .data = why.message().substr(0, protocol::max_refusal_text)};
        incoming.reject(as_bytes(protocol::encode(refusal)));
    });
}

void Reception::note_lost(const Address& client, const Error& why) noexcept {
    ++session_.tally().connections_failed;
    log(client, why);
}

void Reception::log(const Address& client, const Error& error, Urgency urgency) noexcept {
    const auto describe = [&] { return in_context("listener " + address_ + ": client " + client.to_string(), error); };
    loop_->log(or_no_memory(describe), urgency);
}

} // namespace uvrdma::detail
