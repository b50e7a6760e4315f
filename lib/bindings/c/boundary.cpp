#include "bindings/c/boundary.hpp"

#include "loop/error_numbers.hpp"
#include "transport/table.hpp"

#include <array>

namespace uvrdma::c {
namespace {

// Not a string, which might fail to allocate just when an allocation has failed.
thread_local std::array<char, 1024> last_message;

int remember(int status, std::string_view message) noexcept {
    last_message[message.copy(last_message.data(), last_message.size() - 1)] = '\0';
    return status;
}

} // namespace

int report(const Error& error) noexcept {
    if (!error) return 0;
    const int number = error.code().default_error_condition().value();
    return remember(error == Errc::unknown_host ? UV_EAI_NONAME : detail::status_of(number), error.message());
}

int report_current_exception() noexcept try { throw; } catch (const Error& error) {
    return report(error);
} catch (const std::bad_alloc&) {
    return remember(UV_ENOMEM, "out of memory");
} catch (const std::exception& error) {
    return remember(UV_UNKNOWN, error.what());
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
    if (static_cast<unsigned>(access) - 1 >= UVRDMA_ACCESS_READ_WRITE) refuse("the access is not a uvrdma_access_t");
    return static_cast<Access>(access);
}

RemoteKey from_c(const uvrdma_remote_key_t* key) {
    given(key, "the key");
    return {key->address, key->rkey, key->size, from_c(key->access)};
}

uvrdma_remote_key_t to_c(const RemoteKey& key) {
    return {key.address(), key.size(), key.rkey(), static_cast<uvrdma_access_t>(key.access())};
}

std::span<std::byte> memory_at(const void* data, std::size_t size) {
    if (size != 0) given(data, "the memory");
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
