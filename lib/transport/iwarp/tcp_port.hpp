#pragma once

#include "loop/handles.hpp"
#include "transport/fabric.hpp"
#include "transport/iwarp/socket.hpp"

#include <list>
#include <map>

namespace uvrdma::detail::iwarp {

/// Accepts TCP connections, and announces those that bring an MPA request in time.
class TcpPort final : public Port {
public:
    TcpPort(Loop& loop, const PortSettings& settings, PortEvents& events);

    std::uint16_t number() const override { return address_.port(); }
    void move_to(const std::vector<Address>& addresses) override;

private:
    struct Door {
        Socket socket;
        std::unique_ptr<Watcher> watcher;
    };

    struct Caller {
        Socket socket;
        Address peer;
        std::chrono::milliseconds began{};
        std::string received;
        std::unique_ptr<Watcher> watcher;
    };
    using CallerRef = std::list<Caller>::iterator;

    Address open_door(const Address& address);
    void accept_callers(Door& door);
    bool make_room();
    void rest();
    void listen_again();
    void hear(CallerRef caller);
    void drop_unless_heard(const Error& why);
    void drop(CallerRef caller, const Error& why);
    void expire();

    Loop& loop_;
    PortEvents& events_;
    Address address_;
    std::chrono::milliseconds timeout_;
    std::optional<std::uint8_t> traffic_class_;
    std::map<std::string, Door> doors_; ///< By host.
    std::list<Caller> callers_;         ///< Oldest first.
    Timer expiry_;
    Timer rest_;
    bool is_short_of_resources_ = false;
};

} // namespace uvrdma::detail::iwarp
