// The messages of a move to an adapter. doc/protocol.md shows the same.

#include "protocol/proof.hpp"
#include "session/adapter_move/invitation.hpp"
#include "support/secret_rig.hpp"

using namespace test;
using namespace uvrdma::detail;

namespace {

std::string invitation_to(const std::string& hosts) {
    return std::string(16, 'i') + std::string(16, 'c') + std::string(16, 's') + from_hex("9cb0") + hosts;
}

std::string hosts_text(int count) {
    std::string text;
    for (int host = 1; host <= count; ++host) text += "10.0.0." + std::to_string(host) + " ";
    return text;
}

} // namespace

TEST_CASE("a request for an adapter and its invitation have the bytes that the manual gives") {
    const std::string request = from_hex("00001388") + "10.0.0.1 40112 10.0.0.2 7471";
    CHECK(AdapterRequest::decode(request).patience == 5s);
    CHECK(AdapterRequest::decode(request).encode() == request);

    const std::string body = invitation_to("10.1.0.2 fd00::2 ");
    const AdapterInvitation invitation = AdapterInvitation::decode(body);
    CHECK(invitation.clients_port == 40112);
    CHECK(invitation.hosts.size() == 2);
    CHECK(invitation.encode() == body);
    CHECK(invitation.clients_data(nullptr, "ends") == std::string(16, 'i') + std::string(16, 'c'));
    CHECK(invitation.servers_data(nullptr, "ends") == std::string(16, 's'));
}

TEST_CASE("an invitation names 1 to 16 addresses that an adapter can have") {
    const AdapterInvitation longest = AdapterInvitation::decode(invitation_to(hosts_text(16)));
    std::vector<Address> many = longest.hosts;
    many.push_back(many.front());
    CHECK(AdapterInvitation::make(1, many).hosts.size() == 16);
    check_error(thrown_by([] { AdapterInvitation::decode(invitation_to(hosts_text(17))); }), std::errc::protocol_error,
                {"more than 16"});
    for (const char* hosts : {"", " ", "10.0.0.1", "localhost ", "127.0.0.1 ", "::ffff:127.0.0.1 ", "0.0.0.0 ",
                              ":: ", "224.0.0.1 ", "fe80::1%lo ", "10.0.0.1:80 "}) {
        INFO(hosts);
        check_error(thrown_by([&] { AdapterInvitation::decode(invitation_to(hosts)); }), std::errc::protocol_error);
    }
}

TEST_CASE("with a secret, the tokens of a move hold only for one side, one pair of ends and one proof") {
    using protocol::Proof;
    const TlsKey key(as_bytes(the_secret));
    const std::string request = protocol::make_first_request(key, std::string(16, 'n'), false);
    const std::string acceptance = protocol::make_first_acceptance(false);
    const auto prove = [&] {
        Proof client(key, Role::client, as_bytes(request), as_bytes(acceptance), "");
        Proof server(key, Role::server, as_bytes(request), as_bytes(acceptance), "");
        const std::string answer = server.answer(as_bytes(client.start(acceptance)));
        server.answer(as_bytes(client.answer(as_bytes(answer))));
        return std::pair(client.tls(), server.tls());
    };
    const auto [client, server] = prove();
    const AdapterInvitation invitation = AdapterInvitation::decode(invitation_to(hosts_text(1)));
    const std::string shown = invitation.clients_data(client.get(), "ends");
    CHECK(shown == invitation.clients_data(server.get(), "ends"));
    CHECK(shown != invitation.clients_data(server.get(), "a relay's ends"));
    CHECK(shown != invitation.clients_data(prove().second.get(), "ends"));
    CHECK(shown != invitation.clients_data(nullptr, "ends"));
    CHECK(shown.substr(16) != invitation.servers_data(server.get(), "ends"));
}
