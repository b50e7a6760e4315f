#pragma once

#include "transport/fabric.hpp"
#include "transport/verbs/context.hpp"

namespace uvrdma::detail::verbs {

/// A connection request.
class VerbsIncoming final : public Incoming {
public:
    VerbsIncoming(CmId id, CmEvent request);

    Transport transport() const override { return Transport::verbs; }
    Bytes private_data() const override { return as_bytes(request_.private_data); }
    Address peer() const override { return peer_; }
    Address local() const override { return id_.local_address(); }

    Error obstacle() const override;

    void detach() override { id_.move_to(std::make_shared<CmChannel>()); }
    KeyHolder key_holder(Fabric& fabric) override;
    LinkPtr accept(Fabric& fabric, const LinkSettings& settings, LinkEvents& events) override;
    void reject(Bytes private_data) override;

private:
    CmId id_;
    CmEvent request_;
    Address peer_;
};

/// A listening id. If its device goes away, it listens again when the address is served again.
/// The kernel does the same for the wildcard address.
class VerbsPort final : public Port, private CmHandler {
public:
    VerbsPort(Context& context, const PortSettings& settings, PortEvents& events);

    ~VerbsPort() override;

    std::uint16_t number() const override { return address_.port(); }
    bool is_listening() const override { return static_cast<bool>(id_); }
    void follow_address(bool has_other_interface) override;

private:
    void listen();
    void check_listening();
    void check_for_removed_device();
    void on_cm_event(const CmEvent& event) override;
    void on_id_lost(const Error& why) override;
    void on_requests_lost() override;

    Context& context_;
    PortEvents& events_;
    Address address_;
    Options options_;
    std::function<void()> free_tcp_port_;
    CmId id_;
    Timer check_timer_;
};

} // namespace uvrdma::detail::verbs
