#include "transport/verbs/async_events.hpp"

#include <mutex>
#include <unordered_map>

namespace uvrdma::detail::verbs {
namespace {

// The program may have queues of its own on the device, whose context pointers are not mailboxes.
struct OpenMailboxes {
    std::mutex mutex;
    std::unordered_map<void*, Waker*> wakers;
};

OpenMailboxes& open_mailboxes() {
    static auto* const mailboxes = new OpenMailboxes; // never freed: a static Session may be destroyed after it
    return *mailboxes;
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

void FailureMailbox::open(Waker& waker) {
    const std::lock_guard lock(open_mailboxes().mutex);
    open_mailboxes().wakers[this] = &waker;
}

void FailureMailbox::close() {
    const std::lock_guard lock(open_mailboxes().mutex);
    open_mailboxes().wakers.erase(this);
}

std::optional<ibv_event_type> FailureMailbox::failure() const {
    const int event = event_;
    if (event == none) return std::nullopt;
    return static_cast<ibv_event_type>(event);
}

void FailureMailbox::deliver(const ibv_async_event& event) {
    OpenMailboxes& mailboxes = open_mailboxes();
    const std::lock_guard lock(mailboxes.mutex);
    const auto found = mailboxes.wakers.find(failed_queue_of(event));
    if (found == mailboxes.wakers.end()) return;
    auto* mailbox = static_cast<FailureMailbox*>(found->first);
    int expected = none; // only the first failure is kept
    mailbox->event_.compare_exchange_strong(expected, event.event_type);
    found->second->wake();
}

bool drain_async_events(ibv_context* context) {
    bool is_healthy = true;
    ibv_async_event event{};
    while (ibv_get_async_event(context, &event) == 0) {
        if (event.event_type == IBV_EVENT_DEVICE_FATAL) is_healthy = false;
        FailureMailbox::deliver(event);
        ibv_ack_async_event(&event);
    }
    return is_healthy;
}

} // namespace uvrdma::detail::verbs
