// Sets a secret, and says how far it got.

#include <uvrdma/uvrdma.h>

#include <stdio.h>

static void close_client(uvrdma_endpoint_t* client, int status, void* user) {
    (void)status;
    (void)user;
    uvrdma_close(client, NULL, NULL);
}

int main(void) {
    uvrdma_session_t* session = NULL;
    int status = uvrdma_session_open_with_secret(uv_default_loop(), NULL, "sixteen bytes...", 16, &session);
    if (status == 0) status = uvrdma_listen(session, "127.0.0.1:0", NULL, close_client, NULL, NULL);
    puts(status == 0 ? "listening" : uvrdma_error_message());
    uvrdma_session_destroy(session);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return status != 0;
}
