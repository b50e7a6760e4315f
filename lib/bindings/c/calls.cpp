#include "bindings/c/endpoint_handle.hpp"
#include "bindings/c/options.hpp"
#include "loop/error_numbers.hpp"

using namespace uvrdma;
using namespace uvrdma::c;

struct uvrdma_call_s : Handle {
    std::optional<Call> call;
};

/// Its callback owns it.
struct uvrdma_ticket_s {
    Ticket ticket;
};

namespace {

const Calls& calls_of(const uvrdma_endpoint_t* endpoint) {
    require_open(endpoint);
    if (!endpoint->calls) refuse("the endpoint needs uvrdma_calls_init");
    return *endpoint->calls;
}

const Call& call_of(const uvrdma_call_t* handle) {
    return *non_null(handle, "the call")->call;
}

/// A code of libuv's own, such as `UV_EOF`, would mean nothing to a caller in another language.
std::errc cause_of(int status) {
    const int number = detail::errno_of(status);
    return detail::is_negative_errno(-number) ? static_cast<std::errc>(number) : std::errc::io_error;
}

} // namespace

int uvrdma_calls_init(uvrdma_endpoint_t* endpoint, const uvrdma_call_limits_t* limits) {
    return status_of_call([&] {
        const Endpoint& open = require_messages(endpoint);
        endpoint->calls.emplace(open, from_c(limits));
        endpoint->receiver = {};
    });
}

int uvrdma_calls_serve(uvrdma_endpoint_t* endpoint, uvrdma_call_cb handler, void* user) {
    return status_of_call([&] {
        const Calls& calls = calls_of(endpoint);
        non_null(handler, "the callback");
        calls.serve([session = endpoint->owner, handler, user](Call call) {
            handler(session->make<uvrdma_call_t>([&](uvrdma_call_t& handle) { handle.call = std::move(call); }), user);
        });
    });
}

int uvrdma_calls_call(uvrdma_endpoint_t* endpoint, uint32_t method, const void* request, size_t size,
                      const uvrdma_call_options_t* options, uvrdma_reply_cb done, void* user,
                      uvrdma_ticket_t** ticket) {
    return status_of_call([&] {
        non_null(done, "the callback");
        const auto handle = ticket ? std::make_shared<uvrdma_ticket_t>() : nullptr;
        const auto finish = [kept = handle, done, user](const Error& error, Buffer reply) {
            done(report(error), reply.data(), reply.size(), user);
        };
        Ticket made = calls_of(endpoint).call(method, checked_span(request, size), finish, from_c(options, user));
        if (!ticket) return;
        handle->ticket = std::move(made);
        *ticket = handle.get();
    });
}

void uvrdma_ticket_cancel(uvrdma_ticket_t* ticket) {
    if (ticket) ticket->ticket.cancel();
}

uint32_t uvrdma_call_method(const uvrdma_call_t* call) {
    return call ? call->call->method() : 0;
}

const void* uvrdma_call_request(const uvrdma_call_t* call, size_t* size) {
    return give_bytes(call ? call->call->request().text() : std::string_view(), size);
}

int64_t uvrdma_call_time_left_ms(const uvrdma_call_t* call) {
    const auto left = call ? call->call->time_left() : std::nullopt;
    if (!left) return 0;
    return left->count() > 0 ? left->count() : -1;
}

int uvrdma_call_is_cancelled(const uvrdma_call_t* call) {
    return call && call->call->is_cancelled();
}

int uvrdma_call_on_cancel(uvrdma_call_t* call, uvrdma_done_cb cancelled, void* user) {
    return status_of_call([&] {
        const Call& served = call_of(call);
        Completion tell;
        // The news may be on its way when the call is answered, and the program then frees what `user` points to.
        if (cancelled) {
            tell = [unanswered = call->weak_from_this(), cancelled, user](const Error& why) {
                if (!unanswered.expired()) cancelled(report(why), user);
            };
        }
        served.on_cancel(std::move(tell));
    });
}

int uvrdma_call_reply(uvrdma_call_t* call, const void* reply, size_t size) {
    return status_of_call([&] {
        call_of(call).reply(checked_span(reply, size));
        call->release();
    });
}

int uvrdma_call_fail(uvrdma_call_t* call, int status, const char* why) {
    return status_of_call([&] {
        if (status >= 0 || status < UV_EOF) refuse("a call fails with a negative libuv code, such as UV_ENOENT");
        call_of(call).fail(cause_of(status), why ? why : "");
        call->release();
    });
}
