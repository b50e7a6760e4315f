#include "session/race.hpp"

#include <algorithm>

namespace uvrdma::detail {
namespace {

// These two are from RFC 8305 section 5.
constexpr std::chrono::milliseconds usual_stagger{250};
constexpr std::chrono::milliseconds shortest_stagger{10};
constexpr std::chrono::milliseconds wait_for_descriptors{20};
// A timer that is later than this shows that the loop was held up.
constexpr std::chrono::milliseconds usual_lateness{250};

/// Whether the fault is this side's, or the listener has been asked. Another route would only hide it.
bool is_final(const Error& error, const Handshake& handshake) {
    if (handshake.is_refused_for_good()) return true;
    if (error == std::errc::timed_out) return handshake.has_reached_peer();
    return error == Errc::locked_memory || error == std::errc::no_buffer_space;
}

} // namespace

Error explain_timeout(std::chrono::milliseconds timeout, std::chrono::milliseconds lateness) {
    const char* own_part = lateness > usual_lateness ? ", while this program kept its own loop from running" : "";
    return {std::errc::timed_out, "timed out after " + describe_time(timeout) + own_part};
}

Race::Race(SessionCore& session, Settings settings, const std::vector<Address>& peers, Callback<void()> wake)
    : session_(session), loop_(*session.loop()), settings_(std::move(settings)), wake_(std::move(wake)),
      timer_(loop_, [this] { wake_(); }) {
    RoutePlan plan = plan_routes(settings_.options->transport, peers);
    for (const Route& route : plan.routes) candidates_.push_back({route});
    fallback_reason_ = std::move(plan.fallback_reason);
}

Race::News Race::advance() {
    keep_only_route_at_peer();
    for (Candidate& candidate : candidates_) {
        if (!candidate.handshake) continue;
        if (loop_.now() >= settings_.deadline) candidate.handshake->hurry();
        News news{.handshake = candidate.handshake};
        const Error error = failure_of([&] { news.progress = candidate.handshake->advance(); });
        if (news.progress != Handshake::Progress::under_way) return news;
        news.handshake.reset(); // a repeat may need what it holds
        if (error) note_failure(candidate, error);
    }
    check_time();
    start_due_routes();
    return {};
}

/// Returns the routes of the first transport that has not failed on all. Throws an Error if there is none.
std::span<Race::Candidate> Race::routes_in_turn() {
    const auto first = std::ranges::find(candidates_, false, &Candidate::has_failed);
    if (first == candidates_.end()) throw describe_failures();
    const Transport transport = first->route.transport;
    const auto end =
        std::find_if(first, candidates_.end(), [&](const Candidate& one) { return one.route.transport != transport; });
    if (transport_in_turn_ != transport) {
        // A transport that never answers must leave time for the others.
        const auto now = loop_.now();
        transport_in_turn_ = transport;
        turn_end_ = end == candidates_.end() ? settings_.deadline : now + (settings_.deadline - now) / 2;
    }
    return {first, end};
}

/// Once a listener has the request, other routes would only ask it a second time. They wait until that one fails.
Race::Candidate* Race::keep_only_route_at_peer() {
    const auto at_peer = std::ranges::find_if(candidates_, [](const Candidate& candidate) {
        return candidate.handshake && candidate.handshake->has_reached_peer();
    });
    if (at_peer == candidates_.end()) return nullptr;
    for (Candidate& candidate : candidates_) {
        if (&candidate != &*at_peer) candidate.handshake.reset();
    }
    return &*at_peer;
}

void Race::check_time() {
    const std::span<Candidate> in_turn = routes_in_turn();
    const auto now = loop_.now();
    const bool is_over = now >= settings_.deadline;
    if (!is_over && (now < turn_end_ || keep_only_route_at_peer())) return;
    const Error timeout = is_over ? explain_timeout(settings_.options->timeout, now - settings_.deadline)
                                  : Error(std::errc::timed_out, "timed out");
    const std::size_t failures_before = failures_.size();
    for (Candidate& candidate : in_turn) {
        if (candidate.handshake) note_failure(candidate, timeout);
        candidate.has_failed = true;
    }
    if (failures_.size() == failures_before) failures_.emplace_back(in_turn.front().route, timeout);
    if (is_over) throw describe_failures();
}

void Race::start_due_routes() {
    while (true) {
        const std::span<Candidate> in_turn = routes_in_turn();
        const auto now = loop_.now();
        if (keep_only_route_at_peer()) {
            timer_.start(settings_.deadline - now);
            return;
        }
        const auto is_waiting = [](const Candidate& candidate) {
            return !candidate.handshake && !candidate.has_failed;
        };
        const auto waiting = std::ranges::count_if(in_turn, is_waiting);
        const auto due = waiting == 0 ? turn_end_ : std::min(std::max(next_start_, paused_until_), turn_end_);
        if (due > now || waiting == 0) {
            timer_.start(due - now);
            return;
        }
        // The last address must have time to answer too.
        next_start_ = now + std::clamp((turn_end_ - now) / (waiting + 1), shortest_stagger, usual_stagger);
        start_route(*std::ranges::find_if(in_turn, is_waiting));
    }
}

void Race::start_route(Candidate& candidate) {
    candidate.handshake = std::make_shared<Handshake>(session_, settings_.options, [this] { wake_(); });
    const Error error = failure_of([&] {
        std::optional<std::string> user_data;
        if (!settings_.makes_user_data) user_data = settings_.options->private_data;
        if (candidate.route.transport == fallback_transport()) {
            candidate.handshake->description().fallback_reason = fallback_reason_;
        }
        candidate.handshake->connect(candidate.route, {settings_.source, settings_.deadline}, std::move(user_data));
    });
    if (error) note_failure(candidate, error);
}

void Race::note_failure(Candidate& candidate, const Error& error) {
    const std::shared_ptr<Handshake> handshake = std::move(candidate.handshake);
    next_start_ = {};
    // A move is only for speed, so a connect waits for the descriptors that moves hold.
    if (error == std::errc::too_many_files_open && session_.has_moves() && loop_.now() < turn_end_) {
        paused_until_ = loop_.now() + wait_for_descriptors;
        return;
    }
    const bool kernel_chooses_port = !settings_.source || settings_.source->port() == 0;
    const int max_repeats = find_transport(candidate.route.transport)->max_repeats(error, kernel_chooses_port);
    if (candidate.repeats++ < max_repeats) return;

    candidate.has_failed = true;
    last_description_ = std::move(handshake->description());
    if (can_fall_back(settings_.options->transport, candidate.route.transport)) fallback_reason_ = error.message();
    failures_.emplace_back(candidate.route, error);
    if (is_final(error, *handshake)) throw describe_failures();
}

/// One sentence for the last failure, and one for all before it.
Error Race::describe_failures() const {
    const std::size_t last = failures_.size() - 1;
    if (last == 0) return failures_.front().second;

    const auto describe = [this](std::size_t index) {
        const auto& [route, error] = failures_[index];
        const bool is_as_written = route.address.to_string() == settings_.address;
        return std::string("on ") + to_string(route.transport) + (is_as_written ? "" : " to " + route.address.host()) +
               ": " + error.message();
    };
    std::string text = "failed " + describe(last) + ". Before that, it failed " + describe(0);
    for (std::size_t index = 1; index < last; ++index) text += "; and " + describe(index);
    return {failures_.back().second.code(), text + "."};
}

} // namespace uvrdma::detail
