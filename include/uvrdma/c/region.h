/// @file
/// Exposed memory, and its keys. Include <uvrdma/uvrdma.h>, which states the rules of the C API.

#pragma once

#include <uvrdma/c/common.h>

// NOLINTBEGIN(modernize-*): this is C
#ifdef __cplusplus
extern "C" {
#endif

/// What peers may do with exposed memory.
typedef enum {
    UVRDMA_ACCESS_READ = 1,      ///< Peers may read it.
    UVRDMA_ACCESS_WRITE = 2,     ///< Peers may write it.
    UVRDMA_ACCESS_READ_WRITE = 3 ///< Peers may read it, write it and use atomics on it.
} uvrdma_access_t;

/// Names a range of a peer's memory.
typedef struct {
    uint64_t address;       ///< What the owner's transport calls the first byte.
    uint64_t size;          ///< The number of bytes.
    uint32_t rkey;          ///< The number that the owner checks on each access.
    uvrdma_access_t access; ///< What the owner allows.
} uvrdma_remote_key_t;

/// The size of a key in the form that is sent to a peer.
#define UVRDMA_REMOTE_KEY_SIZE 24

/// Lets peers that are given a key reach `memory`, which must outlive the region.
UVRDMA_API int uvrdma_expose(uvrdma_session_t* session, void* memory, size_t size, uvrdma_access_t access,
                             uvrdma_region_t** region);
/// The key that lets `peer` reach the memory.
UVRDMA_API int uvrdma_region_key(const uvrdma_region_t* region, const uvrdma_endpoint_t* peer,
                                 uvrdma_remote_key_t* key);
/// The key for a client that has not been answered, to be put in the private data of `uvrdma_request_accept`.
UVRDMA_API int uvrdma_region_key_for_request(const uvrdma_region_t* region, const uvrdma_request_t* client,
                                             uvrdma_remote_key_t* key);
/// The key for the listener that `uvrdma_connect_ex` is about to ask.
UVRDMA_API int uvrdma_region_key_for_source(const uvrdma_region_t* region, const uvrdma_key_source_t* listener,
                                            uvrdma_remote_key_t* key);
/// Revokes every key, and frees the handle at once. No peer touches the memory after this.
UVRDMA_API void uvrdma_region_close(uvrdma_region_t* region);

/// Makes `part` the key to `size` bytes, from `offset` on. It fails if they are not all within `key`.
UVRDMA_API int uvrdma_remote_key_slice(const uvrdma_remote_key_t* key, uint64_t offset, uint64_t size,
                                       uvrdma_remote_key_t* part);
/// Fills `bytes` with the form of `key` that is sent to a peer, which has `UVRDMA_REMOTE_KEY_SIZE` bytes.
UVRDMA_API int uvrdma_remote_key_to_bytes(const uvrdma_remote_key_t* key, void* bytes);
/// Reads what `uvrdma_remote_key_to_bytes` wrote.
UVRDMA_API int uvrdma_remote_key_from_bytes(const void* bytes, size_t size, uvrdma_remote_key_t* key);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)
