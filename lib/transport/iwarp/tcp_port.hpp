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
    struct Client final : WaitingRoom::Guest {
        explicit Client(TcpPort& its_port) : port(its_port) {}
        void on_sent_away(WaitingRoom::Cause cause) noexcept override;

        TcpPort& port;
        std::list<Client>::iterator place;
        Socket socket;
        Address peer;
        std::string received;
        std::unique_ptr<Watcher> watcher;
    };

    /// Returns the address that it is bound to.
    Address listen_on(const Address& address);
    void accept_clients(ListeningSocket& listening);
    void pause_accepting();
    void resume_accepting();
    void read_request(Client& client);
    void wait_for_request(Client& client);
    void announce(Client& client, MpaFrame request);
    void drop(Client& client, const Error& why);

    Loop& loop_;
    PortEvents& events_;
    Address address_;
    std::chrono::milliseconds timeout_;
    std::optional<std::uint8_t> traffic_class_;
    std::map<std::string, ListeningSocket> listening_sockets_; ///< By host.
    std::list<Client> clients_;
    Timer pause_timer_;
    bool is_short_of_resources_ = false;
};

} // namespace uvrdma::detail::iwarp
