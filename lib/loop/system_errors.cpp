#include "loop/system_errors.hpp"

#include "base/errors.hpp"
#include "loop/error_numbers.hpp"

#include <cctype>
#include <cerrno>

namespace uvrdma::detail {
namespace {

std::string_view cure_for(int number) {
    switch (number) {
    case EMFILE: return " (raise the limit with ulimit -n or LimitNOFILE=)";
    case ECONNREFUSED: return " (nobody listens there)";
    case EADDRINUSE: return " (stop the other listener, or choose another port)";
    default: return "";
    }
}

} // namespace

Error system_error(int number, std::string_view call) noexcept try {
    const std::error_code code(number != 0 ? number : EIO, std::generic_category());
#ifdef _WIN32
    std::string text = uv_strerror(status_of(code.value())); // its C library has no words for network errors
#else
    std::string text = code.message();
#endif

    text[0] = static_cast<char>(std::tolower(static_cast<unsigned char>(text[0])));
    const Error error(code, text.append(cure_for(number)));
    return call.empty() ? error : in_context(call, error);
} catch (const std::bad_alloc&) {
    return no_memory();
}

Error libuv_error(int status, std::string_view call) noexcept {
    return system_error(errno_of(status), call);
}

} // namespace uvrdma::detail
