// Peers without the secret, who have a correct key or have overheard a handshake.

#include "strangers/bare_link.hpp"
#include "support/raw_peer.hpp"

using namespace test;

namespace {

struct KeyedImpostorRig : ImpostorRig {
    /// On the plain protocol, the stranger can accept a first request, and then use a key at once.
    Listener listen_as_stranger(Callback<void(Endpoint)> on_endpoint) {
        const Options plain{.transport = setting().server, .protocol = Protocol::plain, .speak_first_after = 0ms};
        return stranger.listen(host + ":0", std::move(on_endpoint), plain);
    }

    /// Writes and reads with `key`, and waits until both have ended. Gives what it has read.
    std::string use_key(const Endpoint& peer, const RemoteKey& key) {
        const Outcome written;
        const Outcome read;
        peer.write(key, "stranger", written.completion());
        peer.read(key, read.read_completion());
        await(read);
        return read.data();
    }
};

} // namespace

TEST_CASE_FIXTURE(KeyedImpostorRig, "a client without the secret reaches no byte with a correct key") {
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
    check_denied(ask(listener, hello(with_secret, pattern(32))), "not the listener's");
    check_denied(ask(listener, hello(with_secret, "short")), "not the listener's");
    check_denied(ask(listener, hello(as_second_request, pattern(32))), "proof");
    if (!setting().is_lab()) {
        RawPeer hasty(*this, listener.port());
        hasty.put(wire::mpa_request(0, 1, hello(with_secret, pattern(32))));
        hasty.take_mpa_frame();
        hasty.put_segment(wire::tagged(wire::write, key.rkey(), key.address(), "stranger"));
        hasty.put_segment(wire::reading(1, key.rkey(), key.address(), key.size()));
        CHECK(hasty.take_rest().empty());
    }
    CHECK(memory == untouched);
    CHECK(accepted.size() == 1);
    check_works(member);
}

TEST_CASE_FIXTURE(KeyedImpostorRig, "a server without the secret reaches no byte with the key that its client brings") {
    const Region region = client_session->expose(memory, Access::read_write);
    RemoteKey key;
    const auto make_private_data = [&](const KeySource& source) {
        key = region.key(source);
        return std::string();
    };
    std::string answer;
    SUBCASE("it accepts") {}
    SUBCASE("it accepts as one with a secret does, so that the client stays") {
        answer = hello(setting().is_lab() ? with_secret : "0121");
    }
    std::optional<Error> result;
    client_session->connect(
        port.address(), [&](const Error& error, const Endpoint&) { result = error; }, client_options,
        make_private_data);
    overhear();
    BareLink victim(stranger, latest_caller(), answer);
    run_until([&] { return victim.is_answered(); });
    if (!answer.empty()) take_message(victim);
    uv_sleep(200); // for the client's kernel alone: siw refuses an acceptance that has data right behind it
    if (!victim.has_ended) victim.write(key, "stranger");
    run_until([&] { return result.has_value(); });
    run_for(300ms);
    CHECK(*result);
    if (answer.empty()) check_error(*result, std::errc::permission_denied, {"secret"});
    CHECK(port.clients.size() == 1);
    CHECK(memory == untouched);
}

TEST_CASE_FIXTURE(KeyedImpostorRig, "no key works on the link of a first request, for however long it stays up") {
    const Pair member = connect();
    const Region region = client_session->expose(memory, Access::read_write);
    const RemoteKey key = region.key(member.client);
    bool is_keyless = true;
    SUBCASE("on such a link") {}
    SUBCASE("on an ordinary one, the same steps get through") {
        is_keyless = false;
    }
    std::optional<Endpoint> victim;
    const Listener trap = listen_as_stranger([&](const Endpoint& endpoint) { victim = endpoint; });
    BareLink link(*client_session, trap.address(), "anything", is_keyless);
    run_until([&] { return victim && link.is_accepted(); });
    const Outcome read;
    victim->write(key, "stranger", [](const Error&) {});
    victim->read(key, read.read_completion());
    run_within([&] { return read.calls() > 0; }, is_keyless ? 1s : 60s);
    CHECK(read.data().empty() == is_keyless);
    CHECK((memory == untouched) == is_keyless);
}

TEST_CASE_FIXTURE(ImpostorRig, "a stranger who replays a first request reaches no byte on the link that it gets") {
    const Listener listener = listen();
    const Pair member = connect(listener);
    const Region region = server_session->expose(memory, Access::read_write);
    lure(*client_session);
    BareLink link(stranger, listener.address(), overhear());
    run_until([&] { return link.is_answered(); });
    REQUIRE(link.acceptance);
    link.write(region.key(member.server), "stranger");
    run_until([&] { return !log.empty(); });
    CHECK(memory == untouched);
    CHECK(accepted.size() == 1);
    check_works(member);
}

TEST_CASE_FIXTURE(ImpostorRig, "a relay that passes everything on reads nothing, and reaches no memory") {
    const Listener listener = listen();
    const Pair member = connect(listener);
    std::string clients_memory = untouched;
    const Region servers = server_session->expose(memory, Access::read_write);
    const Region clients = client_session->expose(clients_memory, Access::read_write);
    listener.on_request([](const Request&) { FAIL_CHECK("the application was asked"); });
    client_options.private_data = "the tenant's token";
    const Outcome outcome = lure(*client_session);

    BareLink to_server(stranger, listener.address(), overhear());
    run_until([&] { return to_server.is_answered(); });
    BareLink to_client(stranger, latest_caller(), to_server.acceptance.value_or("").substr(0, 24));
    std::string seen;
    const auto pass_on = [&](BareLink& from, BareLink& to) {
        const std::string message = take_message(from);
        seen += message;
        to.send(message);
    };
    pass_on(to_client, to_server);
    pass_on(to_server, to_client);
    if (setting().is_lab()) {
        pass_on(to_client, to_server);
        pass_on(to_server, to_client);
        check_error(await(outcome), std::errc::permission_denied, {"a relay"});
        CHECK(port.clients.size() == 1); // no link that has keys was asked for
    } else {
        seen += take_message(to_client); // the rest is a stream of TLS, which tests/encryption relays
    }
    to_client.write(clients.key(member.client), "stranger");
    to_server.write(servers.key(member.server), "stranger");
    CHECK(await(outcome));
    run_until([&] { return !log.empty(); });
    CHECK_FALSE(contains(seen, "token"));
    CHECK(memory == untouched);
    CHECK(clients_memory == untouched);
}

TEST_CASE_FIXTURE(ImpostorRig, "the messages of a proof cannot be replayed") {
    const Listener listener = listen();
    lure(*client_session);
    const std::string request = overhear();
    BareLink relayed(stranger, listener.address(), request);
    BareLink replayed(stranger, listener.address(), request);
    run_until([&] { return relayed.is_answered() && replayed.is_answered(); });
    BareLink to_client(stranger, latest_caller(), relayed.acceptance.value_or("").substr(0, 24));

    const std::string first = take_message(to_client);
    relayed.send(first);
    replayed.send(first);
    const std::string answer = take_message(relayed);
    CHECK(take_message(replayed) != answer);
    to_client.send(answer);
    replayed.send(take_message(to_client));
    run_until([&] { return !log.empty(); });
    CHECK_MESSAGE(contains(log.front(), "has not proven the secret"), log.front());
    CHECK(accepted.empty());
}

TEST_CASE_FIXTURE(ImpostorRig, "no part of a handshake can be reflected") {
    const Listener listener = listen();
    SUBCASE("the client's first message, as its answer") {
        const Outcome outcome = lure(*client_session);
        overhear();
        BareLink to_client(stranger, latest_caller(), hello(setting().is_lab() ? with_secret : "0121"));
        to_client.send(take_message(to_client));
        check_error(await(outcome), std::errc::permission_denied, {"has not proven the secret"});
    }
    SUBCASE("the client's first request, to its own session's listener") {
        lure(*server_session);
        check_denied(ask(listener, overhear()), "own session");
    }
    CHECK(accepted.empty());
}

TEST_CASE_FIXTURE(ImpostorRig, "a rejection in the clear is not taken for the words of the listener's application") {
    std::optional<Dialled> dialled;
    client_session->connect(
        port.address(),
        [&](const Error& error, const Endpoint& server) {
            dialled = {error, server};
        },
        client_options);
    overhear();
    std::string forged = hello("0000", "go to another host");
    forged.at(7) = 1;
    latest_caller().reject(bytes_of(forged));
    run_until([&] { return dialled.has_value(); });
    check_error(dialled.value_or(Dialled()).error, Errc::rejected);
    CHECK(dialled.value_or(Dialled()).endpoint.private_data().empty());
}

TEST_CASE_FIXTURE(ImpostorRig, "a peer that proves secrets as release 0.2 does is told to upgrade, and so is ours") {
    check_denied(ask(listen(), "uvs" + from_hex("00") + pattern(20)), "older than uvrdma 0.3: upgrade it");

    const Outcome outcome = lure(*client_session);
    overhear();
    std::string denial = hello("0000", "the client's proof of the secret was used before");
    denial.at(7) = denied;
    latest_caller().reject(bytes_of(denial));
    check_error(await(outcome), std::errc::permission_denied, {"older than uvrdma 0.3", "upgrade"});
}
