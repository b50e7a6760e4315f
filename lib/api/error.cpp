#include <uvrdma/error.hpp>

namespace uvrdma {
namespace {

class Category final : public std::error_category {
public:
    const char* name() const noexcept override { return "uvrdma"; }

    std::string message(int code) const override {
        switch (static_cast<Errc>(code)) {
        case Errc::closed: return "closed";
        case Errc::rejected: return "rejected by the listener";
        case Errc::unknown_host: return "unknown host";
        case Errc::locked_memory: return "locked-memory limit reached";
        case Errc::end_of_stream: return "end of stream";
        }
        return "unknown error";
    }

    std::error_condition default_error_condition(int code) const noexcept override {
        switch (static_cast<Errc>(code)) {
        case Errc::closed: return std::errc::not_connected;
        case Errc::rejected: return std::errc::connection_refused;
        case Errc::unknown_host: return std::errc::host_unreachable;
        case Errc::locked_memory: return std::errc::not_enough_memory;
        case Errc::end_of_stream: return std::errc::no_message;
        }
        return {code, *this};
    }
};

} // namespace

std::error_code make_error_code(Errc code) noexcept {
    static const Category category;
    return {static_cast<int>(code), category};
}

Error::Error(std::error_code code, std::string message)
    : code_(code), message_(std::make_shared<const std::string>(std::move(message))) {}

Error::Error(std::errc code, std::string message) : Error(std::make_error_code(code), std::move(message)) {}

const std::string& Error::message() const noexcept {
    static const std::string none;
    return message_ ? *message_ : none;
}

const char* Error::what() const noexcept {
    return message().c_str();
}

} // namespace uvrdma
