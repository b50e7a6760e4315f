#pragma once

#include "base/bytes.hpp"
#include "loop/socket_descriptor.hpp"
#include "net/address.hpp"

#include <chrono>
#include <optional>

namespace uvrdma::detail::iwarp {

/// A non-blocking TCP socket that raises no SIGPIPE and is not inherited. Set-up calls throw an Error.
/// The others return a count, or a negative errno value. What differs between systems is in socket_linux.cpp
/// and socket_windows.cpp.
class Socket {
public:
    static constexpr std::size_t max_parts = 512;

    /// What TCP knows of data that has not been acknowledged.
    struct Delivery {
        bool has_backlog = false;
        bool is_unanswered = false; ///< The last segment or window probe has had no reply.
        std::chrono::milliseconds silence{};
    };

    Socket() = default;
    static Socket listen(const Address& address);
    static Socket open(int family);

    explicit operator bool() const { return static_cast<bool>(descriptor_); }
    uv_os_sock_t descriptor() const { return descriptor_.get(); }

    void bind(const Address& address);
    void start_connecting(const Address& peer);
    /// Returns why connecting failed, as an errno value, or 0.
    int take_error();
    /// Returns 0, or an errno value.
    int accept(Socket& accepted, Address& peer);
    Address local_address() const;

    void set_traffic_class(int family, std::uint8_t traffic_class);
    /// Makes TCP send without delay, and give up on a silent idle peer after `keep_alive_timeout`, unless that is 0.
    void tune(std::chrono::milliseconds keep_alive_timeout);
    /// For a peer on this host, where there is no network to congest.
    void use_cheapest_congestion_control();

    std::ptrdiff_t send(std::span<const Bytes> parts);
    std::ptrdiff_t send(Bytes bytes);
    /// On Linux, what follows each send then begins a new TCP segment.
    void keep_sends_apart(bool is_apart) { keeps_sends_apart_ = is_apart; }
    bool keeps_sends_apart() const { return keeps_sends_apart_; }
    /// Fills `first`, which may be empty, and then `second`.
    std::ptrdiff_t receive(MutableBytes first, MutableBytes second);

    std::size_t max_segment_size() const;
    Delivery delivery() const;
    /// From now on the socket is writable only when all data has left.
    void watch_unsent_data();
    void shut_down_sending();
    /// Makes closing send a reset, and drop what is unsent.
    void reset_on_close() { descriptor_.end_with_reset(); }

private:
    bool set_option(int level, int option, int value);
    /// Returns 0 if the option cannot be read.
    int get_option(int level, int option) const;
    /// Returns the errno value for the last call's failure.
    static int last_error();
    static int as_errno(int system_code);
    /// Lets a listener restart on its port at once, and nobody else take it meanwhile.
    void allow_restart();

    SocketDescriptor descriptor_;
    bool keeps_sends_apart_ = false;
};

} // namespace uvrdma::detail::iwarp
