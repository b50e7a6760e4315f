#include "simulation/model/call_model.hpp"

namespace test {

namespace {

constexpr std::size_t cost_of_waiting_call = 512;

} // namespace

bool CallModel::may_lack_room() const {
    std::size_t waiting_bytes = 0;
    for (const CallRecord* call : open_) {
        if (call->position || call->was_served || call->is_done) continue;
        if (call->may_lack_room) return true;
        waiting_bytes += cost_of_waiting_call + call->size;
    }
    return waiting_bytes >= limits_.max_waiting_bytes;
}

CallRecord& CallModel::add(const CallRecord& record) {
    CallRecord& added = records_.emplace_back(record);
    if (!added.is_refused && !added.is_given_up()) open_.push_back(&added);
    return added;
}

void CallModel::note_served(CallRecord& call) {
    require(!call.is_refused, "a call behind a refusal fails");
    require(!std::exchange(call.was_served, true), "a call is served at most once");
    require(call.index >= next_to_serve_, "calls keep their order");
    for (; next_to_serve_ < call.index; ++next_to_serve_) {
        CallRecord& skipped = records_[next_to_serve_];
        require(!skipped.is_alive(), "calls keep their order");
        skipped.is_released = true;
    }
    ++next_to_serve_;
}

void CallModel::note_lack_of_room(const CallRecord& call) {
    require(call.may_lack_room, "a call is refused only behind a refusal, or when too many wait");
    require(next_to_serve_ <= call.index, "a call behind a refusal fails");
    for (std::uint32_t index = call.index; index < count(); ++index) {
        records_[index].is_refused = true;
        records_[index].is_released = true;
    }
}

void CallModel::note_still_waiting(Place now) {
    std::size_t alive = 0;
    for (CallRecord* call : open_) {
        if (alive >= limits_.max_open_calls) call->earliest = now;
        if (call->is_alive()) ++alive;
    }
}

std::vector<CallRecord*> CallModel::find_newly_sent(const OrderModel& answers) {
    std::erase_if(open_, [&](const CallRecord* call) {
        const bool has_had_answer =
            call->answer && call->answer->position && answers.is_passed(*call->answer->position);
        return call->is_released || has_had_answer;
    });
    std::vector<CallRecord*> sent;
    for (CallRecord* call : std::span(open_).first(std::min(open_.size(), limits_.max_open_calls))) {
        if (call->is_alive() && !call->position && !call->was_served) sent.push_back(call);
    }
    return sent;
}

} // namespace test
