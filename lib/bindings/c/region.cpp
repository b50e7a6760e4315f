#include "bindings/c/handles.hpp"

using namespace uvrdma;
using namespace uvrdma::c;

struct uvrdma_region_s : Handle {
    Region region;
};

int uvrdma_expose(uvrdma_session_t* session, void* memory, size_t size, uvrdma_access_t access,
                  uvrdma_region_t** region) {
    return status_of_call([&] {
        non_null(region, "the region");
        auto handle = std::make_unique<uvrdma_region_t>();
        non_null(session, "the session");
        handle->region = session->session.expose(checked_span(memory, size), from_c(access));
        *region = session->keep(std::move(handle));
    });
}

int uvrdma_region_key(const uvrdma_region_t* region, const uvrdma_endpoint_t* peer, uvrdma_remote_key_t* key) {
    return status_of_call([&] {
        non_null(region, "the region");
        non_null(peer, "the peer");
        const RemoteKey issued = region->region.key(peer->endpoint);
        non_null(key, "the key");
        *key = to_c(issued);
    });
}

void uvrdma_region_close(uvrdma_region_t* region) {
    if (region) region->release();
}

int uvrdma_remote_key_to_bytes(const uvrdma_remote_key_t* key, void* bytes) {
    return status_of_call(
        [&] { std::memcpy(non_null(bytes, "the memory"), from_c(key).to_bytes().data(), UVRDMA_REMOTE_KEY_SIZE); });
}

int uvrdma_remote_key_from_bytes(const void* bytes, size_t size, uvrdma_remote_key_t* key) {
    return status_of_call([&] {
        const RemoteKey decoded = RemoteKey::from_bytes(checked_span(bytes, size));
        non_null(key, "the key");
        *key = to_c(decoded);
    });
}
