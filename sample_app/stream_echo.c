// An echo server on uvrdma's streams, ported from tcp_echo.c. "uvrdma cat" is a client for it.
#include <stdio.h>
#include <stdlib.h>
#include <uvrdma/uvrdma.h>

static void on_close(uvrdma_stream_t* client) {
    free(client);
}

static void close_client(uvrdma_stream_t* client) {
    uvrdma_stream_close(client, on_close);
}

static void on_alloc(uvrdma_stream_t* client, size_t suggested_size, uv_buf_t* buf) {
    (void)client;
    *buf = uv_buf_init(malloc(suggested_size), (unsigned)suggested_size);
}

static void on_read(uvrdma_stream_t* client, ssize_t nread, const uv_buf_t* buf);

static void on_write(uvrdma_stream_write_t* req, int status) {
    if (status == 0) status = uvrdma_stream_read_start(req->handle, on_alloc, on_read);
    if (status != 0) close_client(req->handle);
    free(req->data);
    free(req);
}

// Reading stops until the bytes are out, so that a slow client cannot fill the queue.
static int echo(uvrdma_stream_t* client, uv_buf_t bytes) {
    uvrdma_stream_write_t* req = malloc(sizeof *req);
    if (!req) return UV_ENOMEM;
    req->data = bytes.base;
    uvrdma_stream_read_stop(client);
    const int status = uvrdma_stream_write(req, client, &bytes, 1, on_write);
    if (status != 0) free(req);
    return status;
}

static void on_read(uvrdma_stream_t* client, ssize_t nread, const uv_buf_t* buf) {
    if (nread > 0 && echo(client, uv_buf_init(buf->base, (unsigned)nread)) == 0) return;
    free(buf->base);
    if (nread != 0) close_client(client);
}

static void on_connection(uvrdma_endpoint_t* endpoint, int status, void* user) {
    (void)user;
    uvrdma_stream_t* client = status == 0 ? malloc(sizeof *client) : NULL;
    if (!client || uvrdma_stream_init(client, endpoint) != 0) {
        uvrdma_close(endpoint, NULL, NULL);
        free(client);
        return;
    }
    status = uvrdma_stream_read_start(client, on_alloc, on_read);
    if (status != 0) close_client(client);
}

// Returns the port that the system has chosen, or a negative error code.
static int start_listening(uv_loop_t* loop, const char* host) {
    static uvrdma_session_t* session;
    uvrdma_listener_t* listener = NULL;
    char address[300];
    snprintf(address, sizeof address, "%s:0", host);
    int status = uvrdma_session_open(loop, NULL, &session);
    if (status == 0) status = uvrdma_listen(session, address, NULL, on_connection, NULL, &listener);
    return status == 0 ? uvrdma_listener_port(listener) : status;
}

int main(int argc, char** argv) {
    const int port = start_listening(uv_default_loop(), argc > 1 ? argv[1] : "127.0.0.1");
    if (port < 0) {
        fprintf(stderr, "%s\n", uvrdma_error_message());
        return 1;
    }
    printf("listening on port %d\n", port);
    fflush(stdout);
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
