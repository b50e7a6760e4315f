#include "bindings/c/endpoint_handle.hpp"

using namespace uvrdma;
using namespace uvrdma::c;

struct uvrdma_region_s : Handle {
    Region region;
};

namespace {

template <class Holder> void issue_key(const uvrdma_region_t* region, const Holder& holder, uvrdma_remote_key_t* key) {
    non_null(region, "the region");
    non_null(key, "the key");
    *key = to_c(region->region.key(holder));
}

} // namespace

int uvrdma_expose(uvrdma_session_t* session, void* memory, size_t size, uvrdma_access_t access,
                  uvrdma_region_t** region) {
    return status_of_call([&] {
        non_null(region, "the region");
        *region = non_null(session, "the session")->make<uvrdma_region_t>([&](uvrdma_region_t& handle) {
            handle.region = session->session->expose(checked_span(memory, size), from_c(access));
        });
    });
}

int uvrdma_region_key(const uvrdma_region_t* region, const uvrdma_endpoint_t* peer, uvrdma_remote_key_t* key) {
    return status_of_call([&] { issue_key(region, non_null(peer, "the peer")->endpoint, key); });
}

int uvrdma_region_key_for_request(const uvrdma_region_t* region, const uvrdma_request_t* client,
                                  uvrdma_remote_key_t* key) {
    return status_of_call([&] { issue_key(region, *non_null(client, "the request")->request, key); });
}

int uvrdma_region_key_for_source(const uvrdma_region_t* region, const uvrdma_key_source_t* listener,
                                 uvrdma_remote_key_t* key) {
    return status_of_call([&] { issue_key(region, non_null(listener, "the source of keys")->source, key); });
}

void uvrdma_region_close(uvrdma_region_t* region) {
    if (region) region->release();
}

int uvrdma_remote_key_slice(const uvrdma_remote_key_t* key, uint64_t offset, uint64_t size, uvrdma_remote_key_t* part) {
    return status_of_call([&] {
        non_null(part, "the part");
        *part = to_c(from_c(key).slice(offset, size));
    });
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
