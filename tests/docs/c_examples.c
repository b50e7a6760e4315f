// The C code that the manual shows, where no sample has it.

#include <stdio.h>
#include <uvrdma/uvrdma.h>

int listen_with_timeout(uvrdma_session_t* session, uvrdma_endpoint_cb on_client) {
    const uvrdma_options_t options = {.struct_size = sizeof options, .timeout_ms = 2000};
    int status = uvrdma_listen(session, ":7471", &options, on_client, NULL, NULL);
    if (status != 0) fprintf(stderr, "%s\n", uvrdma_error_message());
    return status;
}
