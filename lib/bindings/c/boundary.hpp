#pragma once

// What crosses between C and C++: errors, arguments and callbacks.

#include "api/layouts.hpp"

#include <uvrdma/uvrdma.h>
#include <uvrdma/uvrdma.hpp>

#include <algorithm>
#include <cstring>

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

/// Copies the caller's options, which may be from another release, and so shorter or longer. Missing fields are 0.
template <class COptions> COptions read_options(const COptions* options) {
    COptions all{};
    if (!options) return all;
    constexpr std::size_t largest_believable_size = 4096;
    if (options->struct_size < sizeof(std::size_t) || options->struct_size > largest_believable_size) {
        refuse("options.struct_size is not set");
    }
    detail::refuse_unknown_fields(options, sizeof all, options->struct_size);
    std::memcpy(&all, options, std::min(options->struct_size, sizeof all));
    return all;
}

/// Zero stands for the default.
template <class Target, class Value> void set_unless_zero(Target& target, Value value) {
    if (value) target = Target(value);
}

Transport from_c(uvrdma_transport_t transport);
Access from_c(uvrdma_access_t access);
RemoteKey from_c(const uvrdma_remote_key_t* key);
uvrdma_remote_key_t to_c(const RemoteKey& key);

std::span<std::byte> checked_span(const void* data, std::size_t size);
Completion completion(uvrdma_done_cb done, void* user);

} // namespace uvrdma::c
