// The C code that the manual shows, where no sample has it.

#include <stdio.h>
#include <string.h>
#include <uvrdma/uvrdma.h>

static void admit(uvrdma_request_t* request, void* user) {
    const char* name = user;
    size_t size = 0;
    const void* asked_for = uvrdma_request_private_data(request, &size);
    if (size == strlen(name) && memcmp(asked_for, name, size) == 0) {
        uvrdma_request_accept(request, NULL, 0, NULL, NULL);
    } else {
        uvrdma_request_reject(request, "no such service", 15);
    }
}

int listen_for(char* name, uvrdma_session_t* session, uvrdma_endpoint_cb on_client) {
    const uvrdma_options_t options = {.struct_size = sizeof options, .timeout_ms = 2000};
    uvrdma_listener_t* listener = NULL;
    int status = uvrdma_listen(session, ":7471", &options, on_client, NULL, &listener);
    if (status == 0) status = uvrdma_listener_on_request(listener, admit, name);
    if (status != 0) fprintf(stderr, "%s\n", uvrdma_error_message());
    return status;
}
