#include "bindings/c/boundary.hpp"

#include "loop/error_numbers.hpp"
#include "transport/table.hpp"

#include <array>

namespace uvrdma::c {
namespace {

// This is not a std::string, which might fail to allocate just when an allocation has failed.
thread_local std::array<char, 1024> last_message;

void set_last_message(std::string_view message) noexcept {
    const std::size_t length = message.copy(last_message.data(), last_message.size() - 1);
    last_message[length] = '\0';
}

} // namespace

int report(const Error& error) noexcept {
    if (!error) return 0;
    set_last_message(error.message());
    if (error == Errc::unknown_host) return UV_EAI_NONAME;
    return detail::status_of(error.code().default_error_condition().value());
}

int report_current_exception() noexcept {
    try {
        throw;
    } catch (const Error& error) {
        return report(error);
    } catch (const std::bad_alloc&) {
        set_last_message("out of memory");
        return UV_ENOMEM;
    } catch (const std::exception& error) {
        set_last_message(error.what());
        return UV_UNKNOWN;
    }
}

void refuse(const std::string& why) {
    throw Error(std::errc::invalid_argument, why);
}

Transport from_c(uvrdma_transport_t transport) {
    if (transport == UVRDMA_TRANSPORT_AUTOMATIC) return Transport::automatic;
    for (const detail::TransportEntry& entry : detail::all_transports()) {
        if (static_cast<unsigned>(entry.transport) == static_cast<unsigned>(transport)) return entry.transport;
    }
    refuse("the transport is not a uvrdma_transport_t");
}

Access from_c(uvrdma_access_t access) {
    const auto value = static_cast<unsigned>(access);
    if (value < UVRDMA_ACCESS_READ || value > UVRDMA_ACCESS_READ_WRITE) refuse("the access is not a uvrdma_access_t");
    return static_cast<Access>(access);
}

RemoteKey from_c(const uvrdma_remote_key_t* key) {
    non_null(key, "the key");
    return {key->address, key->rkey, key->size, from_c(key->access)};
}

uvrdma_remote_key_t to_c(const RemoteKey& key) {
    return {key.address(), key.size(), key.rkey(), static_cast<uvrdma_access_t>(key.access())};
}

std::span<std::byte> checked_span(const void* data, std::size_t size) {
    if (size != 0) non_null(data, "the memory");
    return {static_cast<std::byte*>(const_cast<void*>(data)), size};
}

Completion completion(uvrdma_done_cb done, void* user) {
    if (!done) return {};
    return [done, user](const Error& error) { done(report(error), user); };
}

} // namespace uvrdma::c

const char* uvrdma_error_message() {
    return uvrdma::c::last_message.data();
}
