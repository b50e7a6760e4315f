// Peers without the secret, who have a correct key or have overheard a handshake.

#include "strangers/bare_link.hpp"
#include "support/raw_peer.hpp"

using namespace test;

namespace {

const std::string untouched = "nobody else's";

struct ImpostorRig : SecretRig {
    /// Sends `request` to a listener, and gives the private data of its rejection, or nothing if it accepts.
    std::optional<std::string> ask(const Listener& listener, const std::string& request) {
        BareLink link(stranger, listener.address(), request);
        run_until([&] { return link.is_answered(); });
        REQUIRE((link.is_accepted || link.rejection));
        return link.rejection;
    }

    void check_denied(const std::optional<std::string>& answer, const std::string& cause) {
        REQUIRE(answer);
        CHECK(verdict_of(*answer) == denied);
        CHECK_MESSAGE(contains(data_of(*answer), cause), data_of(*answer));
    }

    /// On the plain protocol, the stranger can accept a first request, and then use a key at once.
    Listener listen_as_stranger(Callback<void(Endpoint)> on_endpoint) {
        const Options plain{.transport = setting().server, .protocol = Protocol::plain, .speak_first_after = 0ms};
        return stranger.listen(host + ":0", std::move(on_endpoint), plain);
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

    /// Rejects the latest of them with `answer`.
    void answer_with(const std::string& answer) { port.clients.at(heard - 1)->reject(bytes_of(answer)); }

    /// Writes and reads with `key`, and waits until both have ended. Gives what it has read.
    std::string use_key(const Endpoint& peer, const RemoteKey& key) {
        const Outcome written;
        const Outcome read;
        peer.write(key, "stranger", written.completion());
        peer.read(key, read.read_completion());
        await(read);
        return read.data();
    }

    Session stranger{&loop};
    BarePort port{stranger, host};
    std::size_t heard = 0;
    std::string memory = untouched;
};

} // namespace

TEST_CASE_FIXTURE(ImpostorRig, "a client without the secret reaches no byte with a correct key") {
    bool is_guarded = true;
    SUBCASE("with a secret") {}
    SUBCASE("without one, the same steps get through") {
        give_secrets(std::nullopt, std::nullopt);
        is_guarded = false;
    }
    const Listener listener = listen();
    const Pair member = connect(listener);
    const Region region = server_session->expose(memory, Access::read_write);
    const RemoteKey key = region.key(member.server);

    Session misled(&loop, {.secret = another_secret});
    std::string seen;
    for (Session* session : {&misled, &stranger}) {
        std::optional<Endpoint> server;
        session->connect(
            listener.address(), [&](const Error&, const Endpoint& endpoint) { server = endpoint; }, client_options);
        run_until([&] { return server.has_value(); });
        seen += use_key(*server, key);
    }
    CHECK(seen.empty() == is_guarded);
    CHECK((memory == untouched) == is_guarded);
    if (!is_guarded) return;

    check_denied(ask(listener, hello()), "needs a secret");
    check_denied(ask(listener, hello(pattern(32))), "proof");
    check_denied(ask(listener, hello("short")), "proof");
    check_denied(ask(listener, "uvs" + from_hex("00") + pattern(20)), "not the listener's");
    if (!setting().is_lab()) {
        RawPeer hasty(*this, listener.port());
        hasty.put(wire::mpa_request(0, 1, hello(pattern(32))));
        hasty.take_mpa_frame();
        hasty.put_segment(wire::tagged(wire::write, key.rkey(), key.address(), "stranger"));
        hasty.put_segment(wire::reading(1, key.rkey(), key.address(), key.size()));
        CHECK(hasty.take_rest().empty());
    }
    CHECK(memory == untouched);
    CHECK(accepted.size() == 1);
    check_works(member);
}

TEST_CASE_FIXTURE(ImpostorRig, "a server without the secret reaches no byte with the key that its client brings") {
    const Region region = client_session->expose(memory, Access::read_write);
    RemoteKey key;
    const auto make_private_data = [&](const KeySource& source) {
        key = region.key(source);
        return std::string();
    };
    std::string seen;
    const Listener trap = listen_as_stranger([&](const Endpoint& victim) {
        victim.write(key, "stranger", [](const Error&) {});
        victim.read(key, [&](const Error&, Buffer data) { seen += data.text(); });
    });
    std::size_t requests = 0;
    std::optional<std::string> answer;
    SUBCASE("it accepts") {}
    SUBCASE("it makes a proof up") {
        answer = hello(pattern(32));
        answer->at(7) = proven;
    }
    trap.on_request([&](const Request& request) {
        ++requests;
        answer ? request.reject(*answer) : request.accept();
    });
    std::optional<Error> result;
    client_session->connect(
        trap.address(), [&](const Error& error, const Endpoint&) { result = error; }, client_options,
        make_private_data);
    run_until([&] { return result.has_value(); });
    run_for(300ms);
    check_error(*result, std::errc::permission_denied, {"secret"});
    CHECK(requests == 1);
    CHECK(seen.empty());
    CHECK(memory == untouched);
}

// A client hangs up as soon as its first request is accepted. This test stays, as a client with a slow loop would.
TEST_CASE_FIXTURE(ImpostorRig, "no key works on the link of a first request, for however long it stays up") {
    const Pair member = connect();
    const Region region = client_session->expose(memory, Access::read_write);
    const RemoteKey key = region.key(member.client);
    bool is_isolated = true;
    SUBCASE("on such a link") {}
    SUBCASE("on an ordinary one, the same steps get through") {
        is_isolated = false;
    }
    std::optional<Endpoint> victim;
    const Listener trap = listen_as_stranger([&](const Endpoint& endpoint) { victim = endpoint; });
    BareLink link(*client_session, trap.address(), "anything", is_isolated);
    run_until([&] { return victim && link.is_accepted; });
    const Outcome read;
    victim->write(key, "stranger", [](const Error&) {});
    victim->read(key, read.read_completion());
    run_within([&] { return read.calls() > 0; }, is_isolated ? 1s : 60s);
    CHECK(read.data().empty() == is_isolated);
    CHECK((memory == untouched) == is_isolated);
}

TEST_CASE_FIXTURE(ImpostorRig, "no part of a handshake can be replayed") {
    // The stranger first relays a whole handshake, which a secret does not stop, and keeps each part.
    const Listener listener = listen();
    lure(*client_session);
    const std::string first = overhear();
    const std::string answer = ask(listener, first).value_or("");
    REQUIRE(verdict_of(answer) == proven);
    answer_with(answer);
    const std::string second = overhear();
    REQUIRE_FALSE(ask(listener, second));

    SUBCASE("the second request") {
        check_denied(ask(listener, second), "used before");
    }
    SUBCASE("the second request, to another listener") {
        check_denied(ask(listen(), second), "another listener");
    }
    SUBCASE("both requests") {
        const std::string new_proof = data_of(ask(listener, first).value_or(""));
        CHECK(new_proof != data_of(answer));
        check_denied(ask(listener, second), "used before");
        check_denied(ask(listener, hello(new_proof.substr(0, 16) + data_of(second).substr(16))), "is wrong");
    }
    SUBCASE("the first request, with other data") {
        std::string changed = first.substr(0, 24) + "admin";
        changed.at(3) = 5;
        check_denied(ask(listener, changed), "not the listener's");
    }
    SUBCASE("the answer, to another client") {
        const Outcome outcome = lure(*client_session);
        overhear();
        answer_with(answer);
        check_error(await(outcome), std::errc::permission_denied, {"proof of the secret is wrong"});
    }
    CHECK(accepted.empty());
}

TEST_CASE_FIXTURE(ImpostorRig, "no part of a handshake can be reflected") {
    const Listener listener = listen();
    SUBCASE("the listener's proof, to that listener") {
        lure(*client_session);
        const std::string proof = data_of(ask(listener, overhear()).value_or(""));
        check_denied(ask(listener, hello(proof)), "is wrong");
    }
    SUBCASE("the client's first request, as its answer") {
        const Outcome outcome = lure(*client_session);
        const std::string first = overhear();
        std::string answer = hello(first.substr(8, 16) + first.substr(4, 16));
        answer.at(7) = proven;
        answer_with(answer);
        check_error(await(outcome), std::errc::permission_denied);
    }
    SUBCASE("the client's first request, to its own session's listener") {
        lure(*server_session);
        check_denied(ask(listener, overhear()), "own session");
    }
    CHECK(accepted.empty());
}

TEST_CASE_FIXTURE(ImpostorRig, "a proof that comes after the listener's timeout is refused") {
    server_options.timeout = 200ms;
    const Listener listener = listen();
    lure(*client_session);
    const std::string first = overhear();
    answer_with(ask(listener, first).value_or(""));
    const std::string second = overhear();
    run_for(250ms);
    check_denied(ask(listener, second), "too old");
}
