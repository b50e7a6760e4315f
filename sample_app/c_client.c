// Talks to a memory_server through the C API: writes its page, reads it back, and has the server confirm.
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <uvrdma/uvrdma.h>

static const char note[] = "written from C";
static const size_t note_size = sizeof note - 1;

typedef struct {
    uvrdma_session_t* session;
    uvrdma_endpoint_t* server;
    char page[4096]; // a copy of the server's page
    int exit_code;
} client_t;

// Prints the cause and closes the session, which lets uv_run return.
static void give_up(client_t* client, int status) {
    const char* cause = status == UV_EOF ? "the server closed early" : uvrdma_error_message();
    fprintf(stderr, "%s\n", cause);
    uvrdma_session_close(client->session, NULL, NULL);
}

static bool verify(const char* what, const void* found, const char* expected) {
    const bool is_right = memcmp(found, expected, strlen(expected)) == 0;
    printf("client: %s %s: %s\n", what, is_right ? "verified" : "WRONG", expected);
    return is_right;
}

static bool verify_all(const client_t* client, const void* reply, size_t reply_size) {
    const char* end_of_page = client->page + sizeof client->page - note_size;
    if (reply_size != note_size) return false;
    if (!verify("send", reply, note)) return false;
    if (!verify("read", client->page, "uvrdma")) return false;
    return verify("write", end_of_page, note);
}

static void on_reply(uvrdma_endpoint_t* server, int status, const void* data, size_t size, void* user) {
    client_t* client = user;
    if (status != 0) {
        give_up(client, status);
        return;
    }
    if (verify_all(client, data, size)) client->exit_code = 0;
    uvrdma_close(server, NULL, NULL);
    uvrdma_session_close(client->session, NULL, NULL);
}

static void on_page_read(int status, void* user) {
    client_t* client = user;
    if (status == 0) status = uvrdma_send(client->server, note, note_size, NULL, NULL);
    if (status != 0) give_up(client, status);
}

// Writes the note to the end of the page, and then reads the page. The read sees the write.
static int write_and_read(client_t* client, const uvrdma_remote_key_t* page) {
    uvrdma_remote_key_t end_of_page = *page;
    end_of_page.address += page->size - note_size;
    end_of_page.size = note_size;
    const int status = uvrdma_write(client->server, &end_of_page, note, note_size, NULL, NULL);
    if (status != 0) return status;
    return uvrdma_read(client->server, page, client->page, sizeof client->page, on_page_read, client);
}

static void on_key(uvrdma_endpoint_t* server, int status, const void* data, size_t size, void* user) {
    client_t* client = user;
    uvrdma_remote_key_t page;
    if (status == 0) status = uvrdma_remote_key_from_bytes(data, size, &page);
    if (status == 0) status = write_and_read(client, &page);
    if (status == 0) status = uvrdma_recv_start(server, on_reply, client);
    if (status != 0) give_up(client, status);
}

static void on_connect(uvrdma_endpoint_t* server, int status, void* user) {
    client_t* client = user;
    if (status != 0) {
        give_up(client, status);
        return;
    }
    const bool is_verbs = uvrdma_transport(server) == UVRDMA_TRANSPORT_VERBS;
    printf("client: connected over %s\n", is_verbs ? "verbs" : "software");
    client->server = server;
    status = uvrdma_recv_start(server, on_key, client);
    if (status != 0) give_up(client, status);
}

int main(int argc, char** argv) {
    if (argc != 2) {
        fputs("usage: c_client ADDRESS\n", stderr);
        return 1;
    }
    client_t client = {.exit_code = 1};
    if (uvrdma_session_open(uv_default_loop(), NULL, &client.session) != 0) {
        fprintf(stderr, "%s\n", uvrdma_error_message());
        return 1;
    }
    const int status = uvrdma_connect(client.session, argv[1], NULL, on_connect, &client);
    if (status != 0) give_up(&client, status);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return client.exit_code;
}
