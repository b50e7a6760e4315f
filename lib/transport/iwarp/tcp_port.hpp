#pragma once

#include "loop/handles.hpp"
#include "transport/fabric.hpp"
#include "transport/iwarp/mpa.hpp"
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
    struct ListeningSocket {
        Socket socket;
        std::unique_ptr<Watcher> watcher;
    };

    /// An accepted connection whose MPA request has not all arrived.
    struct Client {
        Socket socket;
        Address peer;
        std::chrono::milliseconds accepted_at{};
        std::string received;
        std::unique_ptr<Watcher> watcher;
    };
    using ClientRef = std::list<Client>::iterator;

    /// Returns the address that it is bound to.
    Address listen_on(const Address& address);
    void accept_clients(ListeningSocket& listening);
    bool make_room();
    void pause_accepting();
    void resume_accepting();
    void read_request(ClientRef client);
    void wait_for_request(ClientRef client);
    void announce(ClientRef client, MpaFrame request);
    void drop_oldest_if_silent(const Error& why);
    void drop(ClientRef client, const Error& why);
    void drop_expired_clients();

    Loop& loop_;
    PortEvents& events_;
    Address address_;
    std::chrono::milliseconds timeout_;
    std::optional<std::uint8_t> traffic_class_;
    std::map<std::string, ListeningSocket> listening_sockets_; ///< By host.
    std::list<Client> clients_;                                ///< Oldest first.
    Timer expiry_timer_;
    Timer pause_timer_;
    bool is_short_of_resources_ = false;
};

} // namespace uvrdma::detail::iwarp
