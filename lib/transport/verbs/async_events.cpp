#include "transport/verbs/async_events.hpp"

#include <mutex>
#include <unordered_map>

namespace uvrdma::detail::verbs {
namespace {

// The program may have queues of its own on the device, whose context pointers are not boxes.
struct OpenBoxes {
    std::mutex mutex;
    std::unordered_map<void*, Alarm*> alarms;
};

OpenBoxes& open_boxes() {
    static auto* const boxes = new OpenBoxes; // never freed: a static Session may be destroyed after it
    return *boxes;
}

void* failed_queue_of(const ibv_async_event& event) {
    switch (event.event_type) {
    case IBV_EVENT_CQ_ERR: return event.element.cq->cq_context;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR: return event.element.qp->qp_context;
    default: return nullptr;
    }
}

} // namespace

void FailureBox::open(Alarm& alarm) {
    const std::lock_guard lock(open_boxes().mutex);
    open_boxes().alarms[this] = &alarm;
}

void FailureBox::close() {
    const std::lock_guard lock(open_boxes().mutex);
    open_boxes().alarms.erase(this);
}

std::optional<ibv_event_type> FailureBox::failure() const {
    const int event = event_;
    return event == none ? std::nullopt : std::optional(static_cast<ibv_event_type>(event));
}

bool drain_async_events(ibv_context* context) {
    bool is_healthy = true;
    ibv_async_event event{};
    while (ibv_get_async_event(context, &event) == 0) {
        if (event.event_type == IBV_EVENT_DEVICE_FATAL) is_healthy = false;
        {
            OpenBoxes& boxes = open_boxes();
            const std::lock_guard lock(boxes.mutex);
            if (const auto found = boxes.alarms.find(failed_queue_of(event)); found != boxes.alarms.end()) {
                int expected = FailureBox::none;
                static_cast<FailureBox*>(found->first)->event_.compare_exchange_strong(expected, event.event_type);
                found->second->ring();
            }
        }
        ibv_ack_async_event(&event);
    }
    return is_healthy;
}

} // namespace uvrdma::detail::verbs
