#pragma once

#include "transport/fabric.hpp"
#include "verbs/context.hpp"

namespace uvrdma::detail::verbs {

/// A connection request.
class VerbsIncoming final : public Incoming {
public:
    VerbsIncoming(const CmChannel& channel, const CmEvent& request) : id_(channel, request.id), request_(request) {}

    Transport transport() const override { return Transport::verbs; }
    Bytes private_data() const override { return as_bytes(request_.private_data); }
    Address peer() const override { return peer_; }

    void detach() override { id_.move_to(open_cm_channel()); }
    LinkPtr accept(Fabric& fabric, const LinkSettings& settings, LinkEvents& events) override;
    void reject(Bytes private_data) override;

private:
    CmId id_;
    CmEvent request_;
    Address peer_ = id_.peer_address();
};

/// A listening id. If its device goes away, it listens again when the address is served again.
/// The kernel does the same for the wildcard address.
class VerbsPort final : public Port, private CmHandler {
public:
    VerbsPort(Context& context, const PortSettings& settings, PortEvents& events);

    ~VerbsPort() override;

    std::uint16_t number() const override { return address_.port(); }
    bool may_hold_tcp_port() const override;

private:
    void listen();
    void try_again();
    void on_cm_event(const CmEvent& event) override;

    Context::Use context_;
    PortEvents& events_;
    Address address_;
    Options options_;
    CmId id_;
    Timer retry_;
};

} // namespace uvrdma::detail::verbs
