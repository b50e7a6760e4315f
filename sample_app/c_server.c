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
    void* client; // a uv_stream_t or a uvrdma_endpoint_t
    size_t size;
    char text[];
} job_t;

static void capitalize(uv_work_t* work) {
    job_t* job = work->data;
    for (size_t index = 0; index < job->size; ++index) {
        job->text[index] = (char)toupper((unsigned char)job->text[index]);
    }
}

static void* allocate_or_abort(size_t size) {
    void* memory = malloc(size);
    if (!memory) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return memory;
}

static void start_job(void* client, const void* text, size_t size, uv_after_work_cb answer) {
    job_t* job = allocate_or_abort(sizeof *job + size);
    job->work.data = job;
    job->write.data = job;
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
    status = uv_write(&job->write, job->client, &text, 1, on_tcp_written);
    if (status != 0) on_tcp_written(&job->write, status);
}

static void free_handle(uv_handle_t* handle) {
    free(handle);
}

static void lend_read_buffer(uv_handle_t* handle, size_t suggested, uv_buf_t* buffer) {
    static char room[65536];
    (void)handle;
    (void)suggested;
    *buffer = uv_buf_init(room, sizeof room);
}

static void on_tcp_data(uv_stream_t* client, ssize_t size, const uv_buf_t* buffer) {
    if (size > 0) {
        uv_read_stop(client);
        start_job(client, buffer->base, (size_t)size, answer_tcp);
    } else if (size < 0) {
        uv_close((uv_handle_t*)client, free_handle);
    }
}

static void read_tcp(uv_stream_t* client) {
    const int status = uv_read_start(client, lend_read_buffer, on_tcp_data);
    if (status != 0) uv_close((uv_handle_t*)client, free_handle);
}

static void on_tcp_client(uv_stream_t* listener, int status) {
    if (status != 0) {
        fprintf(stderr, "TCP client: %s\n", uv_strerror(status));
        return;
    }
    uv_tcp_t* client = allocate_or_abort(sizeof *client);
    uv_tcp_init(listener->loop, client);
    uv_accept(listener, (uv_stream_t*)client);
    read_tcp((uv_stream_t*)client);
}

// Returns the port, which libuv chooses if `port` is 0, or a negative error code.
static int listen_on_tcp(uv_tcp_t* listener, int port) {
    struct sockaddr_in address;
    int address_size = sizeof address;
    int status = uv_tcp_init(uv_default_loop(), listener);
    if (status == 0) status = uv_ip4_addr("127.0.0.1", port, &address);
    if (status == 0) status = uv_tcp_bind(listener, (struct sockaddr*)&address, 0);
    if (status == 0) status = uv_listen((uv_stream_t*)listener, SOMAXCONN, on_tcp_client);
    if (status == 0) status = uv_tcp_getsockname(listener, (struct sockaddr*)&address, &address_size);
    if (status != 0) return status;
    return ntohs(address.sin_port);
}

// RDMA

static void on_message(uvrdma_endpoint_t* client, int status, const void* data, size_t size, void* user);

static void read_rdma(uvrdma_endpoint_t* client) {
    const int status = uvrdma_recv_start(client, on_message, NULL);
    if (status != 0) {
        fprintf(stderr, "%s\n", uvrdma_error_message());
        uvrdma_close(client, NULL, NULL);
    }
}

static void on_sent(int status, void* user) {
    (void)status; // on_message is told why the connection has ended
    job_t* job = user;
    read_rdma(job->client);
    free(job);
}

static void answer_rdma(uv_work_t* work, int status) {
    job_t* job = work->data;
    status = uvrdma_send(job->client, job->text, job->size, on_sent, job);
    if (status != 0) on_sent(status, job);
}

static void on_message(uvrdma_endpoint_t* client, int status, const void* data, size_t size, void* user) {
    (void)user;
    if (status != 0) {
        if (status != UV_EOF) fprintf(stderr, "%s\n", uvrdma_error_message());
        uvrdma_close(client, NULL, NULL);
        return;
    }
    uvrdma_recv_stop(client);
    start_job(client, data, size, answer_rdma);
}

static void on_rdma_client(uvrdma_endpoint_t* client, int status, void* user) {
    (void)user;
    if (status != 0) {
        fprintf(stderr, "%s\n", uvrdma_error_message());
        return;
    }
    read_rdma(client);
}

// Returns the port, or a negative error code.
static int listen_on_rdma(const char* address) {
    uvrdma_session_t* session = NULL;
    uvrdma_listener_t* listener = NULL;
    int status = uvrdma_session_open(uv_default_loop(), NULL, &session);
    if (status == 0) status = uvrdma_listen(session, address, NULL, on_rdma_client, NULL, &listener);
    if (status != 0) return status;
    return uvrdma_listener_port(listener);
}

// Returns -1 if `text` is not a port number.
static int parse_port(const char* text) {
    char* end = NULL;
    const long port = strtol(text, &end, 10);
    if (*end != '\0' || port < 0 || port > 65535) return -1;
    return (int)port;
}

int main(int argc, char** argv) {
    const int wanted_tcp_port = argc == 3 ? parse_port(argv[1]) : -1;
    if (wanted_tcp_port < 0) {
        fputs("usage: c_server TCP_PORT RDMA_ADDRESS\n", stderr);
        return 1;
    }
#ifdef SIGPIPE
    signal(SIGPIPE, SIG_IGN); // for uv_write; uvrdma raises none
#endif

    uv_tcp_t tcp_listener;
    const int tcp_port = listen_on_tcp(&tcp_listener, wanted_tcp_port);
    if (tcp_port < 0) {
        fprintf(stderr, "TCP port %d: %s\n", wanted_tcp_port, uv_strerror(tcp_port));
        return 1;
    }
    const int rdma_port = listen_on_rdma(argv[2]);
    if (rdma_port < 0) {
        fprintf(stderr, "%s\n", uvrdma_error_message());
        return 1;
    }
    printf("TCP port %d\nRDMA port %d\n", tcp_port, rdma_port);
    fflush(stdout);
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
