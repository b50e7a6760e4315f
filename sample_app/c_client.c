// Talks to a memory_server through the C API: writes its page, reads it back, and has the server confirm.
#include <stdio.h>
#include <string.h>
#include <uvrdma/uvrdma.h>

static const char note[] = "written from C";
static const size_t note_size = sizeof note - 1;

typedef struct {
    uvrdma_session_t* session;
    uvrdma_endpoint_t* server;
    char page[4096];
    int exit_code;
} client_t;

static int failed(client_t* client, int status) {
    if (status == 0) return 0;
    fprintf(stderr, "%s\n", status == UV_EOF ? "the server closed early" : uvrdma_error_message());
    uvrdma_session_close(client->session, NULL, NULL);
    return 1;
}

static int verified(const char* what, const void* found, const char* expected) {
    const int is_right = memcmp(found, expected, strlen(expected)) == 0;
    printf("client: %s %s: %s\n", what, is_right ? "verified" : "WRONG", expected);
    return is_right;
}

static void on_reply(uvrdma_endpoint_t* server, int status, const void* data, size_t size, void* user) {
    client_t* client = user;
    if (failed(client, status)) return;
    if (size == note_size && verified("send", data, note) && verified("read", client->page, "uvrdma") &&
        verified("write", client->page + sizeof client->page - note_size, note)) {
        client->exit_code = 0;
    }
    uvrdma_close(server, NULL, NULL);
    uvrdma_session_close(client->session, NULL, NULL);
}

static void on_read(int status, void* user) {
    client_t* client = user;
    if (!failed(client, status)) failed(client, uvrdma_send(client->server, note, note_size, NULL, NULL));
}

static void on_key(uvrdma_endpoint_t* server, int status, const void* data, size_t size, void* user) {
    client_t* client = user;
    uvrdma_remote_key_t page;
    if (failed(client, status) || failed(client, uvrdma_remote_key_from_bytes(data, size, &page))) return;
    uvrdma_remote_key_t end = page;
    end.address += page.size - note_size;
    end.size = note_size;
    uvrdma_write(server, &end, note, note_size, NULL, NULL);
    uvrdma_read(server, &page, client->page, sizeof client->page, on_read, client); // a read sees the write
    uvrdma_recv_start(server, on_reply, client);
}

static void on_connect(uvrdma_endpoint_t* server, int status, void* user) {
    client_t* client = user;
    if (failed(client, status)) return;
    printf("client: connected over %s\n", uvrdma_transport(server) == UVRDMA_TRANSPORT_VERBS ? "verbs" : "software");
    client->server = server;
    uvrdma_recv_start(server, on_key, client);
}

int main(int argc, char** argv) {
    if (argc != 2) return fputs("usage: c_client ADDRESS\n", stderr), 1;
    client_t client = {.exit_code = 1};
    if (failed(&client, uvrdma_session_open(uv_default_loop(), NULL, &client.session))) return 1;
    failed(&client, uvrdma_connect(client.session, argv[1], NULL, on_connect, &client));
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return client.exit_code;
}
