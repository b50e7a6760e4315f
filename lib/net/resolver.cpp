#include "net/resolver.hpp"

#include "base/errors.hpp"
#include "loop/descriptor.hpp"
#include "loop/error_numbers.hpp"
#include "loop/system_errors.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <memory>

namespace uvrdma::detail {
namespace {

/// glibc 2.36 crashes if it runs out of memory early in its first lookup. This throws `std::bad_alloc` in that case.
void check_room_to_look_up() {
    constexpr std::size_t room = std::size_t{64} << 10;
    ::operator delete(::operator new(room));
}

bool is_shortage(int number) {
    return number == EMFILE || number == ENFILE || number == ENOMEM || number == ENOBUFS;
}

/// Returns the errno value of an attempt to open something, or 0.
int try_descriptor() {
#ifndef _WIN32
    const Descriptor trial(open("/", O_RDONLY | O_CLOEXEC));
    if (!trial) return errno;
#endif
    return 0;
}

/// glibc calls a name unknown if it lacks the descriptors or the memory to look for it. It leaves the cause in errno,
/// unless a module of nsswitch.conf overwrites that.
Error lookup_error(int status, int errno_left, const std::string& host) {
    const std::string failure = "this process cannot look up \"" + printable(host) + "\"";
    const int reported = status == UV_EAI_MEMORY ? ENOMEM : errno_of(status);
    for (const int number : {reported, errno_left, try_descriptor()}) {
        if (is_shortage(number)) return system_error(number, failure);
    }
    const bool is_malformed = status == UV_EINVAL || status == UV_E2BIG;
    if (is_negative_errno(status) && !is_malformed) return {std::errc::io_error, failure + ": " + uv_strerror(status)};
    return {Errc::unknown_host, "unknown host \"" + printable(host) + "\" (" + uv_strerror(status) + ")"};
}

/// Returns each address of `found` once, with `port`, and frees `found`.
std::vector<Address> take_addresses(addrinfo* found, std::uint16_t port) {
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, uv_freeaddrinfo);
    std::vector<Address> addresses;
    for (const addrinfo* entry = found; entry; entry = entry->ai_next) {
        const Address address = Address(entry->ai_addr).with_port(port);
        const auto is_same_host = [&](const Address& known) { return known.host() == address.host(); };
        if (std::none_of(addresses.begin(), addresses.end(), is_same_host)) addresses.push_back(address);
    }
    return addresses;
}

} // namespace

std::vector<Address> resolve(uv_loop_t* loop, const HostAndPort& name) {
    if (const auto address = Address::numeric(name.host, name.port)) return {*address};
    check_room_to_look_up();
    uv_getaddrinfo_t request{};
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    errno = 0;
    const int status = uv_getaddrinfo(loop, &request, nullptr, name.host.c_str(), nullptr, &hints);
    // For EAI_SYSTEM, libuv returns whatever errno holds, even 0.
    if (!request.addrinfo) throw lookup_error(status != 0 ? status : UV_EIO, errno, name.host);
    return take_addresses(request.addrinfo, name.port);
}

} // namespace uvrdma::detail
