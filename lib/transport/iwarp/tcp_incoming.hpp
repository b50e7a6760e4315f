#pragma once

#include "transport/fabric.hpp"
#include "transport/iwarp/mpa.hpp"
#include "transport/iwarp/socket.hpp"
#include "transport/key_table.hpp"

namespace uvrdma::detail::iwarp {

/// A socket on which an MPA request has arrived.
class TcpIncoming final : public Incoming {
public:
    TcpIncoming(Socket socket, const Address& peer, MpaFrame request)
        : socket_(std::move(socket)), peer_(peer), request_(std::move(request)) {}

    Transport transport() const override { return Transport::software; }
    Bytes private_data() const override { return as_bytes(request_.private_data); }
    Address peer() const override { return peer_; }
    Address local() const override { return socket_.local_address(); }

    KeyHolder key_holder(Fabric& fabric) override;
    LinkPtr accept(Fabric& fabric, const LinkSettings& settings, LinkEvents& events) override;
    void reject(Bytes private_data) override;

private:
    Socket socket_;
    Address peer_;
    MpaFrame request_;
    std::uint64_t stream_ = KeyTable::new_serial();
};

} // namespace uvrdma::detail::iwarp
