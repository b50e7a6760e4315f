#include "bindings/c/endpoint_handle.hpp"

using namespace uvrdma;
using namespace uvrdma::c;

namespace {

void start_delivery(uvrdma_endpoint_t& handle, const Receiver& receiver) {
    handle.receiver = receiver;
    handle.endpoint.resume();
    handle.watch_for_end();
}

std::optional<std::span<std::byte>> ask_for_loan(uvrdma_endpoint_t& handle, uvrdma_alloc_cb place, std::size_t size,
                                                 void* user) {
    const auto held = hold(&handle);
    uv_buf_t buf = uv_buf_init(nullptr, 0);
    place(&handle, size, &buf, user);
    if (buf.base) return std::span(reinterpret_cast<std::byte*>(buf.base), buf.len);
    if (size == 0) return std::span<std::byte>(); // malloc(0) may give NULL
    handle.receiver = {};
    return std::nullopt;
}

void return_loan(uvrdma_endpoint_t& handle, const Receiver& lender, const Error& error, std::span<std::byte> message) {
    if (error && handle.receiver == lender) handle.has_reported_end = true;
    lender.on_loan(&handle, report(error), message.data(), error ? 0 : message.size(), lender.user);
}

} // namespace

int uvrdma_recv_start(uvrdma_endpoint_t* endpoint, uvrdma_recv_cb on_message, void* user) {
    return status_of_call([&] {
        non_null(on_message, "the callback");
        require_messages(endpoint).recv(
            [=](Buffer message) { on_message(endpoint, 0, message.data(), message.size(), user); });
        start_delivery(*endpoint, {.on_message = on_message, .user = user});
    });
}

int uvrdma_recv_into_start(uvrdma_endpoint_t* endpoint, uvrdma_alloc_cb place, uvrdma_recv_into_cb on_message,
                           void* user) {
    return status_of_call([&] {
        non_null(place, "the allocation callback");
        const Receiver lender{.on_loan = non_null(on_message, "the callback"), .user = user};
        require_messages(endpoint).recv_into(
            [=](std::size_t size) { return ask_for_loan(*endpoint, place, size, user); },
            [=](const Error& error, std::span<std::byte> message) { return_loan(*endpoint, lender, error, message); });
        start_delivery(*endpoint, lender);
    });
}

int uvrdma_recv_stop(uvrdma_endpoint_t* endpoint) {
    return status_of_call([&] {
        require_messages(endpoint).pause();
        endpoint->receiver = {};
    });
}
