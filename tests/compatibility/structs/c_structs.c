// Makes every C call that passes an options struct, and checks that the fields take effect, each last one above all.
// Each struct has a heap block of its own, so AddressSanitizer sees a library that goes past its end.
// This file may use only the API of the first release.

#include "../require.h"
#include "socket_options.h"

#include <uvrdma/uvrdma.h>

#include <stdbool.h>
#include <string.h>

static const char group_address[] = "239.1.2.3:7471";

/// What a callback has heard.
struct outcome {
    bool is_known;
    int status;
    uvrdma_endpoint_t* endpoint;
};

static void on_done(int status, void* outcome) {
    *(struct outcome*)outcome = (struct outcome){true, status, NULL};
}

static void on_endpoint(uvrdma_endpoint_t* endpoint, int status, void* outcome) {
    *(struct outcome*)outcome = (struct outcome){true, status, endpoint};
}

static void ignore_message(uvrdma_group_t* group, int status, const void* data, size_t size, const char* sender,
                           void* user) {
    (void)group, (void)status, (void)data, (void)size, (void)sender, (void)user;
}

static struct outcome wait_for(const struct outcome* outcome) {
    const uint64_t deadline_ns = uv_hrtime() + UINT64_C(30000000000);
    while (!outcome->is_known) {
        REQUIRE(uv_hrtime() < deadline_ns);
        uv_run(uv_default_loop(), UV_RUN_NOWAIT);
        uv_sleep(1);
    }
    return *outcome;
}

static void* copy_to_heap(const void* options, size_t size) {
    void* block = malloc(size);
    REQUIRE(block != NULL);
    return memcpy(block, options, size);
}

static int open_with(uvrdma_session_options_t options, uvrdma_session_t** session) {
    options.struct_size = sizeof options;
    uvrdma_session_options_t* block = copy_to_heap(&options, sizeof options);
    const int status = uvrdma_session_open(uv_default_loop(), block, session);
    free(block);
    return status;
}

/// Gives the port, or an error.
static int listen_with(uvrdma_session_t* session, uvrdma_options_t options, struct outcome* accepted) {
    options.struct_size = sizeof options;
    uvrdma_options_t* block = copy_to_heap(&options, sizeof options);
    uvrdma_listener_t* listener = NULL;
    const int status = uvrdma_listen(session, "127.0.0.1:0", block, on_endpoint, accepted, &listener);
    free(block);
    return status < 0 ? status : uvrdma_listener_port(listener);
}

static struct outcome connect_with(uvrdma_session_t* session, int port, uvrdma_options_t options) {
    char address[32];
    snprintf(address, sizeof address, "127.0.0.1:%d", port);
    options.struct_size = sizeof options;
    uvrdma_options_t* block = copy_to_heap(&options, sizeof options);
    struct outcome connected = {0};
    REQUIRE(uvrdma_connect(session, address, block, on_endpoint, &connected) == 0);
    free(block);
    return wait_for(&connected);
}

static int join_with(uvrdma_session_t* session, uvrdma_group_options_t options, uvrdma_group_t** group) {
    options.struct_size = sizeof options;
    uvrdma_group_options_t* block = copy_to_heap(&options, sizeof options);
    const int status = uvrdma_join(session, group_address, block, NULL, NULL, group);
    free(block);
    return status;
}

static int status_of_send(uvrdma_endpoint_t* endpoint, size_t size) {
    static const char zeros[256] = {0};
    struct outcome sent = {0};
    const int status = uvrdma_send(endpoint, zeros, size, on_done, &sent);
    return status < 0 ? status : wait_for(&sent).status;
}

static void close_session(uvrdma_session_t* session) {
    struct outcome closed = {0};
    uvrdma_session_close(session, on_done, &closed);
    wait_for(&closed);
}

static void check_session_options(uvrdma_session_t* ordinary) {
    uvrdma_session_t* poor = NULL;
    REQUIRE(open_with((uvrdma_session_options_t){.keep_alive_timeout_ms = 1000}, &poor) == UV_EINVAL);
    REQUIRE(open_with((uvrdma_session_options_t){.receive_budget = 1}, &poor) == 0);

    static struct outcome accepted; // the listener outlives this call
    const int port = listen_with(ordinary, (uvrdma_options_t){0}, &accepted);
    REQUIRE(connect_with(ordinary, port, (uvrdma_options_t){0}).status == 0);
    REQUIRE(connect_with(poor, port, (uvrdma_options_t){0}).status == UV_ENOBUFS);
    close_session(poor);
}

static void check_options(uvrdma_session_t* session) {
    static struct outcome accepted; // the listener outlives this call
    REQUIRE(listen_with(session, (uvrdma_options_t){.receive_size = SIZE_MAX}, &accepted) == UV_EINVAL);
    REQUIRE(listen_with(session, (uvrdma_options_t){.receive_count = SIZE_MAX}, &accepted) == UV_EINVAL);

    const uvrdma_options_t server_options = {
        .transport = UVRDMA_TRANSPORT_SOFTWARE,
        .max_message_size = 100,
        .traffic_class = 0x28,
    };
    const uvrdma_options_t client_options = {
        .transport = UVRDMA_TRANSPORT_SOFTWARE,
        .source_address = "127.0.0.2",
        .traffic_class = 0x48,
    };
    const int port = listen_with(session, server_options, &accepted);
    // No RDMA device serves loopback, and a framed listener takes no plain client.
    REQUIRE(connect_with(session, port, (uvrdma_options_t){.transport = UVRDMA_TRANSPORT_VERBS}).status < 0);
    REQUIRE(connect_with(session, port, (uvrdma_options_t){.plain = 1}).status < 0);

    uvrdma_endpoint_t* client = connect_with(session, port, client_options).endpoint;
    REQUIRE(client != NULL);
    const uvrdma_endpoint_t* server = wait_for(&accepted).endpoint;
    REQUIRE(strstr(uvrdma_peer_address(server), "127.0.0.2:") != NULL);
    REQUIRE(count_sockets_with(IP_TOS, 0x28) > 0);
    REQUIRE(count_sockets_with(IP_TOS, 0x48) > 0);
    REQUIRE(status_of_send(client, 100) == 0);
    REQUIRE(status_of_send(client, 101) == UV_EMSGSIZE);
}

static void check_group_options(uvrdma_session_t* session) {
    const uvrdma_group_options_t on_verbs = {.transport = UVRDMA_TRANSPORT_VERBS, .network_interface = "lo"};
    const uvrdma_group_options_t too_many = {.network_interface = "lo", .receive_count = SIZE_MAX};
    const uvrdma_group_options_t sender = {.send_only = 1, .network_interface = "lo", .hop_limit = 7};
    uvrdma_group_t* group = NULL;
    REQUIRE(join_with(session, on_verbs, &group) < 0);
    REQUIRE(join_with(session, too_many, &group) == UV_EINVAL);
    REQUIRE(join_with(session, sender, &group) == 0);
    REQUIRE(uvrdma_group_recv_start(group, ignore_message, NULL) == UV_ENOTSUP);
    REQUIRE(count_sockets_with(IP_MULTICAST_TTL, 7) > 0);
}

int main(void) {
    uvrdma_session_t* session = NULL;
    REQUIRE(open_with((uvrdma_session_options_t){0}, &session) == 0);
    check_session_options(session);
    check_options(session);
    check_group_options(session);
    close_session(session);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    REQUIRE(uv_loop_close(uv_default_loop()) == 0);
    return 0;
}
