#pragma once

#include "endpoint/internals.hpp"
#include "session/session_core.hpp"
#include "support/secret_rig.hpp"

namespace test {

/// A client's link with nothing on top of it, so that a test can ask a listener anything, and see all of the answer.
class BareLink final : private detail::LinkEvents {
public:
    /// It must be destroyed before `session`.
    BareLink(Session& session, const std::string& address, const std::string& request, bool is_isolated = false) {
        const detail::HostAndPort name = detail::parse_address(address);
        const Options options{.transport = setting().client, .timeout = 60s};
        const auto make_request = [request](const detail::LinkFacts&) { return request; };
        detail::Fabric& fabric = detail::Internals::core(session).fabrics().get(setting().client);
        link_ = fabric.connect(detail::Address::numeric(name.host, name.port).value(), {},
                               {options, {.size = 4096, .count = 0, .max_count = 1}, make_request, is_isolated}, *this);
    }

    bool is_answered() const { return is_accepted || rejection || has_ended; }
    void hang_up() { link_.reset(); }

    bool is_accepted = false;
    std::optional<std::string> rejection;
    bool has_ended = false;

private:
    void on_established(detail::Bytes /*private_data*/) override { is_accepted = true; }
    void on_rejected(detail::Bytes private_data) override { rejection = detail::as_string(private_data); }
    void on_end(const Error& /*error*/) override { has_ended = true; }
    bool on_receive(detail::Bytes /*bytes*/, std::size_t /*placed*/) override { return false; }
    detail::MutableBytes direct_target(detail::Bytes /*start*/, std::size_t /*size*/) override { return {}; }
    void on_complete(detail::WorkPtr /*work*/) override {}

    detail::LinkPtr link_;
};

/// A listening port with nothing on top of it, so that a test sees each request as it is, and can answer anything.
class BarePort final : private detail::PortEvents {
public:
    /// It must be destroyed before `session`.
    BarePort(Session& session, const std::string& host) : host_(host) {
        detail::Fabric& fabric = detail::Internals::core(session).fabrics().get(setting().server);
        port_ = fabric.listen({options_, detail::Address::numeric(host, 0).value()}, *this);
    }

    std::string address() const { return host_ + ":" + std::to_string(port_->number()); }

    std::deque<std::unique_ptr<detail::Incoming>> clients;

private:
    void on_incoming(std::unique_ptr<detail::Incoming> client) override { clients.push_back(std::move(client)); }
    bool has_room(std::size_t /*unannounced*/, bool /*insist*/) override { return true; }
    void on_client_lost(const detail::Address& /*peer*/, const Error& /*why*/) override {}
    void on_trouble(const Error& /*error*/) override {}

    std::string host_;
    Options options_;
    std::unique_ptr<detail::Port> port_;
};

// These follow doc/protocol.md, and share no code with the library.

constexpr char denied = 5;
constexpr char proven = 6;

/// A request's hello. With a proof, it has the feature bit that says so.
inline std::string hello(const std::string& proof = {}) {
    const std::string features = proof.empty() ? "0000" : "0020";
    return "uvrd" + from_hex("01 18") + static_cast<char>(proof.size()) +
           from_hex("00" + features + "0004 1000 0020 0000000004000000") + proof;
}

inline char verdict_of(const std::string& answer) {
    return answer.at(7);
}

inline std::string data_of(const std::string& answer) {
    return answer.substr(24, static_cast<unsigned char>(answer.at(6)));
}

} // namespace test
