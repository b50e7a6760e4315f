#pragma once

#include <uvrdma/export.hpp>

#include <exception>
#include <iosfwd>
#include <memory>
#include <string>
#include <system_error>

namespace uvrdma {

/// The causes that `std::errc` has no exact name for. Each also compares equal to its nearest `std::errc`.
enum class Errc {
    closed = 1,    ///< The endpoint or session is closed. Equals `not_connected`.
    rejected,      ///< A listener answered, and said no. Equals `connection_refused`.
    unknown_host,  ///< The name has no address. Equals `host_unreachable`.
    locked_memory, ///< The locked-memory limit is too low. Equals `not_enough_memory`.
    end_of_stream, ///< The peer of a `Stream` will write no more. Equals `no_message`.
};

/// Lets an `Errc` stand wherever a `std::error_code` is expected.
UVRDMA_API std::error_code make_error_code(Errc code) noexcept;

/// The result of an operation. It is empty on success. On failure it has a code, and a message that names the cause.
/// Callbacks receive it, and calls that finish at once throw it.
class UVRDMA_API Error : public std::exception {
public:
    /// An empty error, which means success.
    Error() noexcept = default;
    /// A failure. `code` must not be zero.
    Error(std::error_code code, std::string message);
    /// A failure with a standard cause.
    Error(std::errc code, std::string message);

    /// True for a failure.
    explicit operator bool() const noexcept { return static_cast<bool>(code_); }
    /// The cause, for programs.
    std::error_code code() const noexcept { return code_; }
    /// The cause, for people. Its wording may change between releases.
    const std::string& message() const noexcept;
    /// The same text as `message()`.
    const char* what() const noexcept override;

    /// Compares the cause: `error == std::errc::timed_out`.
    bool operator==(std::errc cause) const noexcept { return code_ == cause; }
    /// Compares the cause: `error == uvrdma::Errc::rejected`.
    bool operator==(Errc cause) const noexcept { return code_ == make_error_code(cause); }

private:
    std::error_code code_;
    std::shared_ptr<const std::string> message_;
};

/// Prints the message, or "no error".
template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const Error& error) {
    return error ? out << error.message() : out << "no error";
}

} // namespace uvrdma

/// @cond
template <> struct std::is_error_code_enum<uvrdma::Errc> : std::true_type {};
/// @endcond
