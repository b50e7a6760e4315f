#include "bindings/c/handles.hpp"

using namespace uvrdma;
using namespace uvrdma::c;

struct uvrdma_group_s : ClosingHandle {
    Group group;
};

namespace {

GroupOptions from_c(const uvrdma_group_options_t* given_options) {
    const auto c_options = read_options(given_options);
    GroupOptions options{.transport = c::from_c(c_options.transport), .send_only = c_options.send_only != 0};
    set_unless_zero(options.network_interface, c_options.network_interface);
    set_unless_zero(options.receive_count, c_options.receive_count);
    set_unless_zero(options.hop_limit, c_options.hop_limit);
    return options;
}

const Group& require_open(const uvrdma_group_t* handle) {
    non_null(handle, "the group");
    if (handle->is_closing) throw Error(Errc::closed, "this member has left");
    return handle->group;
}

} // namespace

int uvrdma_join(uvrdma_session_t* session, const char* address, const uvrdma_group_options_t* options,
                uvrdma_done_cb joined, void* user, uvrdma_group_t** group) {
    return status_of_call([&] {
        non_null(group, "the group");
        auto handle = std::make_unique<uvrdma_group_t>();
        non_null(session, "the session");
        handle->group = session->session.join(non_null(address, "the address"), from_c(options));
        handle->group.on_join(completion(joined, user));
        *group = session->keep(std::move(handle));
    });
}

int uvrdma_group_send(uvrdma_group_t* group, const void* data, size_t size, uvrdma_done_cb done, void* user) {
    return status_of_call([&] { require_open(group).send(checked_span(data, size), completion(done, user)); });
}

int uvrdma_group_recv_start(uvrdma_group_t* group, uvrdma_group_recv_cb on_message, void* user) {
    return status_of_call([&] {
        non_null(on_message, "the callback");
        require_open(group).recv([=](Buffer message, const std::string& sender) {
            on_message(group, 0, message.data(), message.size(), sender.c_str(), user);
        });
        group->group.on_close([=](const Error& error) {
            if (error) on_message(group, report(error), nullptr, 0, nullptr, user);
        });
    });
}

size_t uvrdma_group_max_size(const uvrdma_group_t* group) {
    return group ? group->group.max_size() : 0;
}

void uvrdma_group_leave(uvrdma_group_t* group, uvrdma_done_cb closed, void* user) {
    if (!group || !group->start_closing(closed, user)) return;
    status_of_call([&] {
        group->group.on_close([group](const Error& error) { group->finish_closing(error); });
        group->group.leave();
    });
}
