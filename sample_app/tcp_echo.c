// An echo server on libuv's TCP. stream_echo.c is the same program on uvrdma: compare the two.
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

static void on_close(uv_handle_t* client) {
    free(client);
}

static void close_client(uv_stream_t* client) {
    if (!uv_is_closing((uv_handle_t*)client)) uv_close((uv_handle_t*)client, on_close);
}

static void on_alloc(uv_handle_t* client, size_t suggested_size, uv_buf_t* buf) {
    (void)client;
    *buf = uv_buf_init(malloc(suggested_size), (unsigned)suggested_size);
}

static void on_read(uv_stream_t* client, ssize_t nread, const uv_buf_t* buf);

static void on_write(uv_write_t* req, int status) {
    if (status == 0) status = uv_read_start(req->handle, on_alloc, on_read);
    if (status != 0) close_client(req->handle);
    free(req->data);
    free(req);
}

// Reading stops until the bytes are out, so that a slow client cannot fill the queue.
static int echo(uv_stream_t* client, uv_buf_t bytes) {
    uv_write_t* req = malloc(sizeof *req);
    if (!req) return UV_ENOMEM;
    req->data = bytes.base;
    uv_read_stop(client);
    const int status = uv_write(req, client, &bytes, 1, on_write);
    if (status != 0) free(req);
    return status;
}

static void on_read(uv_stream_t* client, ssize_t nread, const uv_buf_t* buf) {
    if (nread > 0 && echo(client, uv_buf_init(buf->base, (unsigned)nread)) == 0) return;
    free(buf->base);
    if (nread != 0) close_client(client);
}

static void on_connection(uv_stream_t* listener, int status) {
    uv_stream_t* client = status == 0 ? malloc(sizeof(uv_tcp_t)) : NULL;
    if (!client) return;
    uv_tcp_init(listener->loop, (uv_tcp_t*)client);
    status = uv_accept(listener, client);
    if (status == 0) status = uv_read_start(client, on_alloc, on_read);
    if (status != 0) close_client(client);
}

// Returns the port that the system has chosen, or a negative error code.
static int start_listening(uv_loop_t* loop, const char* host) {
    static uv_tcp_t listener;
    struct sockaddr_in address;
    int size = sizeof address;
    int status = uv_tcp_init(loop, &listener);
    if (status == 0) status = uv_ip4_addr(host, 0, &address);
    if (status == 0) status = uv_tcp_bind(&listener, (struct sockaddr*)&address, 0);
    if (status == 0) status = uv_listen((uv_stream_t*)&listener, SOMAXCONN, on_connection);
    if (status == 0) status = uv_tcp_getsockname(&listener, (struct sockaddr*)&address, &size);
    return status == 0 ? ntohs(address.sin_port) : status;
}

int main(int argc, char** argv) {
#ifdef SIGPIPE
    signal(SIGPIPE, SIG_IGN);
#endif
    const int port = start_listening(uv_default_loop(), argc > 1 ? argv[1] : "127.0.0.1");
    if (port < 0) {
        fprintf(stderr, "%s\n", uv_strerror(port));
        return 1;
    }
    printf("listening on port %d\n", port);
    fflush(stdout);
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
