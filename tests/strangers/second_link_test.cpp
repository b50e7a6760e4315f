// The second link, which a client needs where an adapter is involved. On TCP, these clients claim to have one.

#include "protocol/proof.hpp"
#include "strangers/bare_link.hpp"

using namespace test;
using detail::protocol::Proof;

namespace {

struct SecondLinkRig : ImpostorRig {
    SecondLinkRig() {
        if (!setting().is_lab()) server_options.transport = Transport::automatic;
    }

    std::string ends_of(const detail::LinkFacts& link) const {
        const detail::HostAndPort name = detail::parse_address(listener.address());
        return describe_ends(link.local, detail::Address::numeric(name.host, name.port).value_or(detail::Address()));
    }

    /// Proves the secret on a first link, and hangs up.
    std::unique_ptr<Proof> prove(bool tells_true_ends = true) {
        const std::string request = detail::protocol::make_first_request(key, pattern(16), true);
        BareLink link(stranger, listener.address(), request);
        run_until([&] { return link.is_answered(); });
        auto proof = std::make_unique<Proof>(key, detail::Role::client, bytes_of(request),
                                             bytes_of(link.acceptance.value_or("")),
                                             tells_true_ends ? ends_of(link.facts()) : "elsewhere");
        link.send(proof->start(hello("0000", "the tenant's token")));
        link.send(proof->answer(bytes_of(take_message(link))));
        proof->answer(bytes_of(take_message(link)));
        return proof;
    }

    /// It keeps what it has given in `last_request`.
    detail::MakeLinksData request_with(const Proof& proof) {
        return [this, &proof](const detail::LinkFacts& link) {
            last_request = proof.make_second_request(ends_of(link));
            return last_request;
        };
    }

    const detail::TlsKey key{bytes_of(the_secret)};
    Listener listener;
    std::string last_request;
};

} // namespace

TEST_CASE_FIXTURE(SecondLinkRig, "a token lets one link in, and only the one that it was made for") {
    listener = listen();
    std::vector<std::string> asked;
    listener.on_request([&](const Request& request) {
        asked.push_back(request.private_data());
        request.accept("the server's answer");
    });
    const std::unique_ptr<Proof> proof = prove();
    check_denied(ask(listener, proof->make_second_request("those of a relay")), "relay");
    check_denied(ask(listen(), request_with(*proof)), "another listener");
    CHECK(asked.empty());

    BareLink link(stranger, listener.address(), request_with(*proof));
    run_until([&] { return link.is_answered(); });
    const std::string acceptance = link.acceptance.value_or("");
    CHECK(asked == std::vector<std::string>{"the tenant's token"});
    CHECK_FALSE(contains(last_request, "token"));
    CHECK_FALSE(contains(acceptance, "answer"));
    SUBCASE("the server's token fits that link") {
        CHECK(data_of(proof->open_answer(bytes_of(acceptance), ends_of(link.facts()))) == "the server's answer");
    }
    SUBCASE("and no other") {
        check_error(thrown_by([&] { proof->open_answer(bytes_of(acceptance), "those of a relay"); }),
                    std::errc::permission_denied);
    }
    check_denied(ask(listener, request_with(*proof)), "used before");
}

TEST_CASE_FIXTURE(SecondLinkRig, "a client that sees other addresses than the listener gets no second link") {
    listener = listen();
    const std::unique_ptr<Proof> proof = prove(false);
    CHECK_FALSE(proof->sees_same_ends());
    check_denied(ask(listener, request_with(*proof)), "proof");
    run_until([&] { return log.size() == 2; });
    CHECK(contains(log[0] + log[1], "the two sides see different addresses"));
}

TEST_CASE_FIXTURE(SecondLinkRig, "a second request that comes after the listener's timeout is refused") {
    server_options.timeout = 1s;
    listener = listen();
    const std::unique_ptr<Proof> proof = prove();
    run_until([&] { return !log.empty() && contains(log.back(), "no second link"); });
    check_denied(ask(listener, request_with(*proof)), "too old");
}
