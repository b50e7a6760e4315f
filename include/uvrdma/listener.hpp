#pragma once

#include <uvrdma/endpoint.hpp>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace uvrdma {

namespace detail {
class Acceptor;
struct Applicant;
} // namespace detail

class Listener;

/// A handle to a client that waits for an answer. You may keep it and answer later. A client that is not answered
/// within `Options::timeout` is rejected. Only the first answer counts.
class UVRDMA_API Request {
public:
    /// The client's `Options::private_data`.
    std::string private_data() const;
    /// The client's address, as `host:port`.
    std::string peer_address() const;

    /// Lets the client in, with the listener's `Options::private_data`. Once the connection is up, its
    /// endpoint goes to the listener's callback.
    void accept() const;
    /// Lets the client in, and sends it `private_data` instead. Throws `Error` if that is too long.
    void accept(std::string_view private_data) const;
    /// The same, but the endpoint goes to `done` and not to the listener's callback, and the client stays with this
    /// session even if the listener has shares. If the connection does not come up, or the client has been answered
    /// before or has gone, `done` gets an error and an empty endpoint.
    void accept(std::string_view private_data, Callback<void(const Error&, Endpoint)> done) const;
    /// Turns the client away: its `connect` fails with `Errc::rejected`. Throws `Error` if the data is too long.
    void reject(std::string_view private_data = {}) const;
    /// Passes the client to `share`, which comes from `Session::share` and may live on another thread. That share asks
    /// its own `on_request`, or else accepts, and the client reaches only the memory of that share's session.
    /// If the share is closed or full, the client is rejected, and is never served elsewhere.
    /// Throws `Error` unless `share` is a share of this listener, or if the client has been given a key or was handed
    /// on before.
    void hand_to(const Listener& share) const;

private:
    friend struct detail::Internals;
    Request() = default;

    std::shared_ptr<detail::Applicant> applicant_;
};

/// A handle to a listening port. Copies name the same listener, and may be made and destroyed on any thread.
/// The session keeps it listening until it is closed, so dropping the handles closes nothing.
class UVRDMA_API Listener {
public:
    /// A handle to nothing. It can be assigned to and closed; other calls throw `Error`.
    Listener() noexcept = default;

    /// Lets `decide` accept or reject each client. Without it, all clients are accepted. A listener from
    /// `Session::share` that has no `decide` leaves the decision to the original listener, on the original's thread.
    void on_request(Callback<void(Request)> decide) const;

    /// The address, as `host:port`, with the port that was chosen for port 0. The host is empty for all interfaces.
    std::string address() const;
    /// The port number.
    std::uint16_t port() const;

    /// Lets `uv_run` return although this listener is open, as `uv_unref` does. It accepts clients while anything else
    /// keeps the loop running, and their endpoints are referenced.
    void unref() const;
    /// Undoes `unref`. The calls are not counted.
    void ref() const;

    /// Stops listening and frees the port. Established endpoints go on.
    void close() const;
    /// Sets the listener's last callback, which runs once the listener or its session has closed.
    /// The callback runs even if you set it after that.
    void on_close(Callback<void()> closed) const;

private:
    friend struct detail::Internals;
    std::shared_ptr<detail::Acceptor> acceptor_;
};

} // namespace uvrdma
