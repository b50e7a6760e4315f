// A plain libuv server that returns text in capitals, with RDMA added beside its TCP port.
// The work is done on libuv's thread pool; each client waits meanwhile, which keeps its answers in order.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uvrdma/uvrdma.h>

typedef struct {
    uv_work_t work;
    uv_write_t write;
    void* client;
    size_t size;
    char text[];
} job_t;

static void capitalize(uv_work_t* work) {
    job_t* job = work->data;
    for (size_t index = 0; index < job->size; ++index)
        job->text[index] = (char)toupper((unsigned char)job->text[index]);
}

static void start_job(void* client, const void* text, size_t size, uv_after_work_cb answer) {
    job_t* job = malloc(sizeof *job + size);
    if (!job) abort();
    job->work.data = job->write.data = job;
    job->client = client;
    job->size = size;
    memcpy(job->text, text, size);
    uv_queue_work(uv_default_loop(), &job->work, capitalize, answer);
}

// TCP

static void read_tcp(uv_stream_t* client);

static void on_tcp_written(uv_write_t* write, int status) {
    (void)status; // the next read meets the same failure
    job_t* job = write->data;
    read_tcp(job->client);
    free(job);
}

static void answer_tcp(uv_work_t* work, int status) {
    job_t* job = work->data;
    const uv_buf_t text = uv_buf_init(job->text, (unsigned)job->size);
    if ((status = uv_write(&job->write, job->client, &text, 1, on_tcp_written))) on_tcp_written(&job->write, status);
}

static void free_handle(uv_handle_t* handle) {
    free(handle);
}

static void lend_room(uv_handle_t* handle, size_t suggested, uv_buf_t* buffer) {
    static char room[65536];
    (void)handle, (void)suggested;
    *buffer = uv_buf_init(room, sizeof room);
}

static void on_tcp_data(uv_stream_t* client, ssize_t size, const uv_buf_t* buffer) {
    if (size < 0) uv_close((uv_handle_t*)client, free_handle);
    if (size <= 0) return;
    uv_read_stop(client);
    start_job(client, buffer->base, (size_t)size, answer_tcp);
}

static void read_tcp(uv_stream_t* client) {
    if (uv_read_start(client, lend_room, on_tcp_data) != 0) uv_close((uv_handle_t*)client, free_handle);
}

static void on_tcp_client(uv_stream_t* listener, int status) {
    uv_tcp_t* client = status == 0 ? malloc(sizeof *client) : NULL;
    if (!client) return;
    uv_tcp_init(listener->loop, client);
    uv_accept(listener, (uv_stream_t*)client);
    read_tcp((uv_stream_t*)client);
}

// RDMA

static void on_message(uvrdma_endpoint_t* client, int status, const void* data, size_t size, void* user);

static void on_sent(int status, void* user) {
    (void)status; // on_message hears of it
    job_t* job = user;
    uvrdma_recv_start(job->client, on_message, NULL);
    free(job);
}

static void answer_rdma(uv_work_t* work, int status) {
    job_t* job = work->data;
    if ((status = uvrdma_send(job->client, job->text, job->size, on_sent, job))) on_sent(status, job);
}

static void on_message(uvrdma_endpoint_t* client, int status, const void* data, size_t size, void* user) {
    if (status == 0) {
        uvrdma_recv_stop(client);
        start_job(client, data, size, answer_rdma);
    } else {
        if (status != UV_EOF) fprintf(stderr, "%s\n", uvrdma_error_message());
        uvrdma_close(client, NULL, user);
    }
}

static void on_rdma_client(uvrdma_endpoint_t* client, int status, void* user) {
    if (status == 0) uvrdma_recv_start(client, on_message, user);
}

int main(int argc, char** argv) {
    char* end = NULL;
    const long port = argc == 3 ? strtol(argv[1], &end, 10) : -1;
    if (port < 0 || port > 65535 || *end) return fputs("usage: c_server TCP_PORT RDMA_ADDRESS\n", stderr), 1;
#ifdef SIGPIPE
    signal(SIGPIPE, SIG_IGN); // for uv_write; uvrdma raises none
#endif
    uv_tcp_t tcp;
    struct sockaddr_in address;
    int size = sizeof address;
    uv_tcp_init(uv_default_loop(), &tcp);
    uv_ip4_addr("127.0.0.1", (int)port, &address);
    int status = uv_tcp_bind(&tcp, (struct sockaddr*)&address, 0);
    if (status == 0) status = uv_listen((uv_stream_t*)&tcp, SOMAXCONN, on_tcp_client);
    if (status != 0) return fprintf(stderr, "TCP port %ld: %s\n", port, uv_strerror(status)), 1;
    uv_tcp_getsockname(&tcp, (struct sockaddr*)&address, &size);

    uvrdma_session_t* session = NULL;
    uvrdma_listener_t* listener = NULL;
    if (uvrdma_session_open(uv_default_loop(), NULL, &session) != 0 ||
        uvrdma_listen(session, argv[2], NULL, on_rdma_client, NULL, &listener) != 0) {
        return fprintf(stderr, "%s\n", uvrdma_error_message()), 1;
    }
    printf("TCP port %d\nRDMA port %d\n", ntohs(address.sin_port), uvrdma_listener_port(listener));
    fflush(stdout);
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
