#include "bindings/c/handles.hpp"

using namespace uvrdma;
using namespace uvrdma::c;

struct uvrdma_region_s : Handle {
    Region region;
};

int uvrdma_expose(uvrdma_session_t* session, void* memory, size_t size, uvrdma_access_t access,
                  uvrdma_region_t** region) {
    return guarded([&] {
        given(region, "the region");
        auto handle = std::make_unique<uvrdma_region_t>();
        handle->region = given(session, "the session")->session.expose(memory_at(memory, size), from_c(access));
        *region = session->keep(std::move(handle));
    });
}

int uvrdma_region_key(const uvrdma_region_t* region, const uvrdma_endpoint_t* peer, uvrdma_remote_key_t* key) {
    return guarded([&] {
        *given(key, "the key") = to_c(given(region, "the region")->region.key(given(peer, "the peer")->endpoint));
    });
}

void uvrdma_region_close(uvrdma_region_t* region) {
    if (region) region->release();
}

int uvrdma_remote_key_to_bytes(const uvrdma_remote_key_t* key, void* bytes) {
    return guarded(
        [&] { std::memcpy(given(bytes, "the memory"), from_c(key).to_bytes().data(), UVRDMA_REMOTE_KEY_SIZE); });
}

int uvrdma_remote_key_from_bytes(const void* bytes, size_t size, uvrdma_remote_key_t* key) {
    return guarded([&] { *given(key, "the key") = to_c(RemoteKey::from_bytes(memory_at(bytes, size))); });
}
