#pragma once

#include <uv.h>

#ifndef _WIN32
#include <unistd.h>
#endif

#include <utility>

namespace uvrdma::detail {

/// Owns a file descriptor or, on Windows, a socket.
class Descriptor {
public:
    Descriptor() = default;
    explicit Descriptor(uv_os_sock_t number) : number_(number) {}
    Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, none)) {}
    Descriptor& operator=(Descriptor&& other) noexcept {
        Descriptor taken(std::move(other));
        std::swap(number_, taken.number_);
        return *this;
    }
    ~Descriptor() {
#ifdef _WIN32
        if (number_ != none) closesocket(number_);
#else
        if (number_ != none) ::close(number_);
#endif
    }

    explicit operator bool() const {
        return number_ != none;
    }
    uv_os_sock_t get() const {
        return number_;
    }

private:
    static constexpr auto none = static_cast<uv_os_sock_t>(-1);

    uv_os_sock_t number_ = none;
};

} // namespace uvrdma::detail
