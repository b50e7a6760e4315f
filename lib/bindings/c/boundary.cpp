#include "bindings/c/boundary.hpp"

#include "loop/error_numbers.hpp"

#include <array>

namespace uvrdma::c {
namespace {

// This is not a std::string, which might fail to allocate just when an allocation has failed.
thread_local std::array<char, 1024> last_message;
thread_local uvrdma_errc_t last_errc = UVRDMA_ERRC_NONE;

uvrdma_errc_t errc_of(const Error& error) noexcept {
    const bool is_own = error.code().category() == make_error_code(Errc::closed).category();
    return is_own ? static_cast<uvrdma_errc_t>(error.code().value()) : UVRDMA_ERRC_NONE;
}

void set_last_error(std::string_view message, uvrdma_errc_t errc = UVRDMA_ERRC_NONE) noexcept {
    last_errc = errc;
    const std::size_t length = message.copy(last_message.data(), last_message.size() - 1);
    last_message[length] = '\0';
}

} // namespace

int report(const Error& error) noexcept {
    if (!error) return 0;
    set_last_error(error.message(), errc_of(error));
    if (error == Errc::unknown_host) return UV_EAI_NONAME;
    if (error == Errc::end_of_stream) return UV_EOF;
    return detail::status_of(error.code().default_error_condition().value());
}

int report_current_exception() noexcept {
    try {
        throw;
    } catch (const Error& error) {
        return report(error);
    } catch (const std::bad_alloc&) {
        set_last_error("out of memory");
        return UV_ENOMEM;
    } catch (const std::exception& error) {
        set_last_error(error.what());
        return UV_UNKNOWN;
    }
}

void refuse(const std::string& why) {
    throw Error(std::errc::invalid_argument, why);
}

void check_struct_size(std::size_t struct_size, const char* name) {
    constexpr std::size_t largest_believable_size = 4096;
    if (struct_size >= sizeof(std::size_t) && struct_size <= largest_believable_size) return;
    refuse(std::string(name) + ".struct_size is not set");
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

std::string_view checked_text(const void* data, std::size_t size) {
    return {reinterpret_cast<const char*>(checked_span(data, size).data()), size};
}

std::span<const uv_buf_t> checked_bufs(const uv_buf_t* bufs, unsigned count) {
    if (count != 0) non_null(bufs, "the array of buffers");
    return {bufs, count};
}

const void* give_bytes(std::string_view bytes, std::size_t* size) noexcept {
    if (size) *size = bytes.size();
    return bytes.data() ? bytes.data() : "";
}

Payload borrow_or_copy(const void* data, std::size_t size, bool has_callback) {
    const std::span bytes = checked_span(data, size);
    return has_callback ? Payload(borrow(bytes)) : Payload(bytes);
}

Completion completion(uvrdma_done_cb done, void* user) {
    if (!done) return {};
    return [done, user](const Error& error) { done(report(error), user); };
}

} // namespace uvrdma::c

const char* uvrdma_error_message() {
    return uvrdma::c::last_message.data();
}

uvrdma_errc_t uvrdma_error_errc() {
    return uvrdma::c::last_errc;
}
