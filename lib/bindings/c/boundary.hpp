#pragma once

// What crosses between C and C++: errors, arguments and callbacks.

#include <uvrdma/uvrdma.h>
#include <uvrdma/uvrdma.hpp>

#include <algorithm>
#include <cstring>
#include <limits>

namespace uvrdma::c {

/// Returns the status for `error`, and makes its message the one that `uvrdma_error_message` gives.
int report(const Error& error) noexcept;
/// Does the same for the exception that is being handled.
int report_current_exception() noexcept;

/// Runs the body of a C function. Returns 0, or the status for the exception that it throws.
template <class Body> int status_of_call(Body&& body) noexcept try {
    body();
    return 0;
} catch (...) {
    return report_current_exception();
}

/// Throws `invalid_argument`.
[[noreturn]] void refuse(const std::string& why);

/// Returns `pointer`, or refuses it by its `name` if it is null.
template <class Pointer> Pointer non_null(Pointer pointer, const char* name) {
    if (!pointer) refuse(std::string(name) + " is NULL");
    return pointer;
}

/// Refuses the struct called `name` if its caller has left its size out.
void check_struct_size(std::size_t struct_size, const char* name);

/// Copies `all` to the caller's struct, which may be from another release, and so shorter or longer.
template <class CCounters> void give_counters(CCounters all, CCounters* counters) {
    all.struct_size = non_null(counters, "the struct of counters")->struct_size;
    check_struct_size(all.struct_size, "counters");
    std::memset(counters, 0, all.struct_size);
    std::memcpy(counters, &all, std::min(all.struct_size, sizeof all));
}

/// People write `UINT64_MAX` for "never", which must not turn negative.
template <class Duration> Duration saturated(std::uint64_t count) {
    return Duration(std::min<std::uint64_t>(count, std::numeric_limits<typename Duration::rep>::max()));
}

Access from_c(uvrdma_access_t access);
RemoteKey from_c(const uvrdma_remote_key_t* key);
uvrdma_remote_key_t to_c(const RemoteKey& key);

std::span<std::byte> checked_span(const void* data, std::size_t size);
std::string_view checked_text(const void* data, std::size_t size);
std::span<const uv_buf_t> checked_bufs(const uv_buf_t* bufs, unsigned count);
/// The result is never null, so that `memcmp` and its like may be given it.
const void* give_bytes(std::string_view bytes, std::size_t* size) noexcept;

/// Without a callback the caller cannot learn when its memory is free again, so the bytes are copied.
Payload borrow_or_copy(const void* data, std::size_t size, bool has_callback);
Completion completion(uvrdma_done_cb done, void* user);

} // namespace uvrdma::c
