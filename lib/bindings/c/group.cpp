#include "bindings/c/handles.hpp"
#include "bindings/c/options.hpp"
#include "group/group_member.hpp"

using namespace uvrdma;
using namespace uvrdma::c;

struct uvrdma_group_s : ClosingHandle {
    Group group;
    std::string fallback_reason;
    uvrdma_group_recv_cb on_message = nullptr;
    void* user = nullptr;

private:
    void set_end_callback(Completion ended) override { group.on_close(std::move(ended)); }
    void start_closing() override { group.leave(); }
    bool tell_receiver(const Error& end) override {
        if (!end || !on_message) return false;
        std::exchange(on_message, nullptr)(this, report(end), nullptr, 0, nullptr, user);
        return true;
    }
    void log_unheard_end() override { detail::Internals::member(group).user_calls().log_unheard_end(); }
};

namespace {

const Group& require_open(const uvrdma_group_t* handle) {
    non_null(handle, "the group");
    if (handle->is_closing()) throw Error(Errc::closed, "this member has left");
    return handle->group;
}

} // namespace

int uvrdma_join(uvrdma_session_t* session, const char* address, const uvrdma_group_options_t* options,
                uvrdma_done_cb joined, void* user, uvrdma_group_t** group) {
    return status_of_call([&] {
        non_null(group, "the group");
        *group = non_null(session, "the session")->make<uvrdma_group_t>([&](uvrdma_group_t& handle) {
            handle.group = session->session->join(non_null(address, "the address"), from_c(options));
            handle.fallback_reason = handle.group.fallback_reason();
            handle.group.on_join(completion(joined, user));
        });
    });
}

int uvrdma_group_send(uvrdma_group_t* group, const void* data, size_t size, uvrdma_done_cb done, void* user) {
    return status_of_call([&] { require_open(group).send(checked_span(data, size), completion(done, user)); });
}

int uvrdma_group_drain(uvrdma_group_t* group, uvrdma_done_cb done, void* user) {
    return status_of_call([&] { require_open(group).drain(completion(done, user)); });
}

int uvrdma_group_recv_start(uvrdma_group_t* group, uvrdma_group_recv_cb on_message, void* user) {
    return status_of_call([&] {
        non_null(on_message, "the callback");
        require_open(group).recv([=](Buffer message, const std::string& sender) {
            on_message(group, 0, message.data(), message.size(), sender.c_str(), user);
        });
        group->on_message = on_message;
        group->user = user;
        group->watch_for_end();
    });
}

int uvrdma_group_on_close(uvrdma_group_t* group, uvrdma_done_cb closed, void* user) {
    return status_of_call([&] {
        require_open(group);
        group->on_close(completion(closed, user));
    });
}

void uvrdma_group_leave(uvrdma_group_t* group, uvrdma_done_cb closed, void* user) {
    if (group) group->close(completion(closed, user));
}

void uvrdma_group_unref(uvrdma_group_t* group) {
    if (group) group->group.unref();
}

void uvrdma_group_ref(uvrdma_group_t* group) {
    if (group) group->group.ref();
}

int uvrdma_group_is_open(const uvrdma_group_t* group) {
    return group && group->group.is_open();
}

size_t uvrdma_group_max_size(const uvrdma_group_t* group) {
    return group ? group->group.max_size() : 0;
}

uvrdma_transport_t uvrdma_group_transport(const uvrdma_group_t* group) {
    return group ? static_cast<uvrdma_transport_t>(group->group.transport()) : UVRDMA_TRANSPORT_AUTOMATIC;
}

const char* uvrdma_group_fallback_reason(const uvrdma_group_t* group) {
    return group ? group->fallback_reason.c_str() : "";
}
