#pragma once

#include "endpoint/internals.hpp"
#include "session/session_core.hpp"
#include "support/secret_rig.hpp"

#include <list>

namespace test {

/// A link with nothing on top of it, so that a test can say anything to a peer, and see all of the answer.
class BareLink final : private detail::LinkEvents {
public:
    /// It must be destroyed before `session`.
    BareLink(Session& session, const std::string& address, const detail::MakeLinksData& make_request,
             bool is_keyless = true) {
        const detail::HostAndPort name = detail::parse_address(address);
        detail::Fabric& fabric = detail::Internals::core(session).fabrics().get(setting().client);
        link_ = fabric.connect(detail::Address::numeric(name.host, name.port).value(), {},
                               {options_, queues, make_request, is_keyless}, *this);
    }
    BareLink(Session& session, const std::string& address, const std::string& request, bool is_keyless = true)
        : BareLink(
              session, address, [request](const detail::LinkFacts&) { return request; }, is_keyless) {}
    /// The server's side.
    BareLink(Session& session, detail::Incoming& client, const std::string& answer) {
        detail::Fabric& fabric = detail::Internals::core(session).fabrics().get(setting().server);
        const auto make_answer = [answer](const detail::LinkFacts&) { return answer; };
        link_ = client.accept(fabric, {options_, queues, make_answer}, *this);
    }

    bool is_answered() const { return acceptance || rejection || has_ended; }
    bool is_accepted() const { return acceptance.has_value(); }
    const detail::LinkFacts& facts() const { return link_->facts(); }
    void hang_up() { link_.reset(); }

    void send(const std::string& message) { post(detail::WorkKind::send, message, {}); }
    void write(const RemoteKey& key, const std::string& data) { post(detail::WorkKind::write, data, key); }

    std::optional<std::string> acceptance;
    std::optional<std::string> rejection;
    std::deque<std::string> messages;
    bool has_ended = false;

private:
    static constexpr detail::QueuePlan queues{.receive_size = 4096, .receives = 1, .max_receives = 1};

    void post(detail::WorkKind kind, const std::string& bytes, const RemoteKey& key) {
        detail::WorkPtr work = detail::make_work(kind);
        work->body = bytes_of(posted_.emplace_back(bytes));
        work->whole_size = bytes.size();
        work->remote_address = key.address();
        work->rkey = key.rkey();
        link_->post(std::move(work));
        link_->push();
    }

    void on_established(detail::Bytes private_data) override { acceptance = detail::as_string(private_data); }
    void on_rejected(detail::Bytes private_data) override { rejection = detail::as_string(private_data); }
    void on_end(const Error& /*error*/) override { has_ended = true; }
    bool on_receive(detail::Bytes bytes, std::size_t /*placed*/) override {
        messages.push_back(detail::as_string(bytes));
        return false;
    }
    detail::MutableBytes direct_target(detail::Bytes /*start*/, std::size_t /*size*/) override { return {}; }
    void on_complete(detail::WorkPtr /*work*/) override {}

    Options options_{.transport = setting().client, .timeout = 60s};
    std::list<std::string> posted_;
    detail::LinkPtr link_;
};

/// A listening port with nothing on top of it, so that a test sees each request as it is, and can answer anything.
class BarePort final : private detail::PortEvents {
public:
    /// It must be destroyed before `session`.
    BarePort(Session& session, const std::string& host)
        : host_(host), room_(*detail::Internals::core(session).loop(), 60s) {
        detail::Fabric& fabric = detail::Internals::core(session).fabrics().get(setting().server);
        port_ = fabric.listen({options_, detail::Address::numeric(host, 0).value()}, *this);
    }

    std::string address() const { return host_ + ":" + std::to_string(port_->number()); }

    std::deque<std::unique_ptr<detail::Incoming>> clients;

private:
    void on_incoming(std::unique_ptr<detail::Incoming> client) override { clients.push_back(std::move(client)); }
    bool has_room(bool /*insist*/) override { return true; }
    detail::WaitingRoom& waiting_room() override { return room_; }
    void on_client_lost(const detail::Address& /*peer*/, const Error& /*why*/) override {}
    void on_trouble(const Error& /*error*/) override {}

    std::string host_;
    Options options_;
    detail::WaitingRoom room_;
    std::unique_ptr<detail::Port> port_;
};

// These follow doc/protocol.md, and share no code with the library.

constexpr char denied = 5;

constexpr const char* with_secret = "0120";
constexpr const char* as_second_request = "0320";

inline std::string hello(const std::string& features = "0000", const std::string& data = {}) {
    return "uvrd" + from_hex("01 18") + static_cast<char>(data.size()) +
           from_hex("00" + features + "0004 1000 0020 0000000004000000") + data;
}

inline char verdict_of(const std::string& answer) {
    return answer.at(7);
}

inline std::string data_of(const std::string& answer) {
    return answer.substr(24, static_cast<unsigned char>(answer.at(6)));
}

inline const std::string untouched = "nobody else's";

/// A rig with a third session, which has no secret.
struct ImpostorRig : SecretRig {
    /// Sends `request` to a listener, and gives the private data of its rejection, or nothing if it accepts.
    template <class Request> std::optional<std::string> ask(const Listener& listener, const Request& request) {
        BareLink link(stranger, listener.address(), request);
        run_until([&] { return link.is_answered(); });
        REQUIRE((link.acceptance || link.rejection));
        return link.rejection;
    }

    static void check_denied(const std::optional<std::string>& answer, const std::string& cause) {
        REQUIRE(answer);
        CHECK(verdict_of(*answer) == denied);
        CHECK_MESSAGE(contains(data_of(*answer), cause), data_of(*answer));
    }

    /// Has `victim` connect to the stranger's port.
    Outcome lure(Session& victim) {
        const Outcome outcome;
        victim.connect(
            port.address(), [done = outcome.completion()](const Error& error, const Endpoint&) mutable { done(error); },
            client_options);
        return outcome;
    }

    /// The next request that comes to that port.
    std::string overhear() {
        const std::size_t before = heard;
        run_until([&] { return port.clients.size() > before; });
        ++heard;
        return detail::as_string(port.clients[before]->private_data());
    }
    detail::Incoming& latest_caller() { return *port.clients.at(heard - 1); }

    std::string take_message(BareLink& link) {
        run_until([&] { return !link.messages.empty() || link.has_ended; });
        REQUIRE(!link.messages.empty());
        std::string message = std::move(link.messages.front());
        link.messages.pop_front();
        return message;
    }

    Session stranger{&loop};
    BarePort port{stranger, host};
    std::size_t heard = 0;
    std::string memory = untouched;
};

} // namespace test
