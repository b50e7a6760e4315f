// unref and ref: what keeps uv_run from returning.

#include "support/c_rig.hpp"
#include "support/polling.hpp"
#include "support/subscriber.hpp"

#include <uvrdma/calls.hpp>

#include <thread>

using namespace test;

namespace {

/// Fails the test, and does not hang, if something holds the loop for good.
void run_to_end(uv_loop_t& loop) {
    auto* watchdog = new uv_timer_t{};
    auto* handle = reinterpret_cast<uv_handle_t*>(watchdog);
    uv_timer_init(&loop, watchdog);
    uv_timer_start(
        watchdog, [](uv_timer_t* own) { uv_stop(own->loop); }, 60'000, 0);
    uv_unref(handle);
    CHECK_MESSAGE(uv_run(&loop, UV_RUN_DEFAULT) == 0, "something still holds the loop");
    uv_close(handle, [](uv_handle_t* own) { delete reinterpret_cast<uv_timer_t*>(own); });
    uv_run(&loop, UV_RUN_NOWAIT);
}

bool is_held(Rig& rig) {
    rig.run_for(20ms);
    return uv_run(&rig.loop, UV_RUN_NOWAIT) != 0;
}

Pair connect_unreferenced(Rig& rig) {
    const Listener listener = rig.listen();
    const Pair pair = rig.connect(listener);
    listener.unref();
    pair.server.unref();
    pair.client.unref();
    run_to_end(rig.loop);
    return pair;
}

/// The endpoint waits for only a second, which a busy machine can use up.
void check_waits_for_peer(Rig& rig, const Endpoint& endpoint, const std::function<void()>& start) {
    const auto began = std::chrono::steady_clock::now();
    start();
    run_to_end(rig.loop);
    const bool may_have_given_up = std::chrono::steady_clock::now() - began >= 900ms;
    if (may_have_given_up) rig.run_until([&] { return !endpoint.has_unconfirmed_work(); });
    CHECK_FALSE(endpoint.has_unconfirmed_work());
}

void send_for_ever(const Endpoint& peer) {
    for (int count = 0; count < 100; ++count) peer.send("more");
    peer.send("more", [peer](const Error& error) {
        if (!error && peer.is_open()) send_for_ever(peer);
    });
}

} // namespace

TEST_CASE_FIXTURE(Rig, "an unreferenced listener lets uv_run return, and its endpoints do not") {
    const Listener listener = listen();
    CHECK(is_held(*this));
    listener.unref();
    listener.unref();
    CHECK(uv_loop_alive(&loop) == 0);
    listener.ref();
    CHECK(is_held(*this));
    listener.ref();
    listener.unref();
    run_to_end(loop);

    const Pair pair = connect(listener);
    check_works(pair);
    pair.client.unref();
    CHECK(is_held(*this));
    pair.server.close();
    run_to_end(loop);
    CHECK(pair.server.closed.calls() == 1);

    bool has_closed = false;
    listener.on_close([&] { has_closed = true; });
    listener.close();
    listener.ref();
    run_to_end(loop);
    CHECK(has_closed);
}

TEST_CASE_FIXTURE(Rig, "a client in its handshake does not hold the loop for an unreferenced listener") {
    const Listener listener = listen();
    std::optional<Request> held;
    listener.on_request([&](const Request& request) { held = request; });
    listener.unref();
    Rig other;
    other.client_session->connect(
        listener.address(), [](const Error&, const Endpoint&) {}, client_options);
    poll_until([&] {
        uv_run(&other.loop, UV_RUN_NOWAIT);
        return held.has_value();
    });
    run_to_end(loop);
    CHECK(uv_loop_alive(&other.loop) != 0);
    held->reject();
    run_to_end(other.loop);
}

TEST_CASE_FIXTURE(Rig, "a share is unreferenced by itself") {
    const Listener listener = listen();
    const Listener share = client_session->share(listener, [](const Endpoint&) {});
    listener.unref();
    CHECK(is_held(*this));
    share.unref();
    run_to_end(loop);
}

TEST_CASE("unreferenced endpoints work on, and let uv_run return") {
    SessionOptions options;
    SUBCASE("asleep") {}
    SUBCASE("while they poll") {
        options.busy_poll = longer_than_any_test;
    }
    Rig rig(options);
    const Pair pair = connect_unreferenced(rig);
    rig.check_works(pair);
    run_to_end(rig.loop);
    pair.server.ref();
    CHECK(is_held(rig));
    rig.check_works(pair);
    pair.server.unref();
    run_to_end(rig.loop);
    CHECK(pair.server.is_open());
}

TEST_CASE_FIXTURE(Rig, "an unreferenced endpoint holds the loop until each operation has called back") {
    const auto [server, client] = connect_unreferenced(*this);
    server.collect();
    const std::string data = pattern(setting().scaled(8 * MiB, MiB));
    std::string memory(data.size(), '.');
    const Region region = server_session->expose(memory, Access::read_write);
    const RemoteKey key = region.key(server);
    const auto check_holds = [&](const auto& start) {
        Outcome outcome;
        start(outcome);
        run_to_end(loop);
        REQUIRE(outcome.calls() == 1);
        return outcome;
    };
    CHECK_SUCCESS(check_holds([&, &peer = client](auto& to) { peer.send("small", to.completion()); }).error());
    CHECK_SUCCESS(check_holds([&, &peer = client](auto& to) { peer.send(data, to.completion()); }).error());
    CHECK_SUCCESS(check_holds([&, &peer = client](auto& to) { peer.write(key, data, to.completion()); }).error());
    CHECK((memory == data));
    CHECK((check_holds([&, &peer = client](auto& to) { peer.read(key, to.read_completion()); }).data() == data));
    CHECK(check_holds([&, &peer = client](auto& to) { peer.write(key.slice(0, 1), data, to.completion()); }).error());

    client.close();
    run_to_end(loop);
    CHECK(client.closed.calls() == 1);
    CHECK_SUCCESS(client.closed.error());
}

TEST_CASE_FIXTURE(Rig, "a program that ends when an unreferenced endpoint lets it loses no message") {
    const Listener listener = listen();
    const auto [server, client] = connect(listener);
    listener.close();
    server.unref();
    server.collect();
    const std::size_t count = setting().scaled(2000, 200);
    const auto send_all = [count, &peer = client] {
        for (std::size_t number = 0; number < count; ++number) peer.send(pattern(100, number));
    };
    SUBCASE("sent before unref") {
        check_waits_for_peer(*this, client, [&, &peer = client] {
            send_all();
            peer.unref();
        });
    }
    SUBCASE("sent after unref") {
        client.unref();
        run_to_end(loop);
        check_waits_for_peer(*this, client, send_all);
    }
    client_session.reset();
    await(server.closed);
    CHECK(server.messages.size() == count);
}

TEST_CASE_FIXTURE(Rig, "a peer whose loop stands still does not keep an unreferenced endpoint's loop running") {
    Rig other;
    const Listener listener = other.listen();
    Endpoint client;
    client_session->connect(
        listener.address(), [&](const Error&, const Endpoint& peer) { client = peer; }, client_options);
    poll_until([&] {
        uv_run(&other.loop, UV_RUN_NOWAIT);
        return client.is_open() && !other.accepted.empty();
    });
    client.on_close([](const Error&) {});
    client.unref();
    client.send("anyone there?");
    run_to_end(loop);
    CHECK(client.is_open());
    if (setting().server == Transport::software) CHECK(client.has_unconfirmed_work());

    poll_until([&] {
        uv_run(&other.loop, UV_RUN_NOWAIT);
        return !client.has_unconfirmed_work();
    });
    client.abort();
}

TEST_CASE_FIXTURE(Rig, "two unreferenced endpoints that answer each other for ever let uv_run return") {
    const Pair pair = connect_unreferenced(*this);
    bool has_callbacks = false;
    SUBCASE("without callbacks") {}
    SUBCASE("with callbacks") {
        has_callbacks = true;
    }
    int answers = 0;
    for (const Endpoint& peer : {Endpoint(pair.server), Endpoint(pair.client)}) {
        peer.recv([&, peer](Buffer message) {
            ++answers;
            peer.send(std::move(message), has_callbacks ? Outcome().completion() : Completion());
        });
    }
    pair.client.send("ball");
    run_until([&] { return answers > 20; });
    run_to_end(loop);
    CHECK(pair.client.is_open());

    // The program's own last message is waited for again.
    pair.server.collect();
    pair.client.collect();
    run_until([&] { return pair.server.messages.size() + pair.client.messages.size() == 1; });
    check_waits_for_peer(*this, pair.client, [&] { pair.client.send("goodbye"); });
}

TEST_CASE_FIXTURE(Rig, "what an unreferenced plain endpoint has sent outlives its session, although the peer is busy") {
    Rig other;
    drop_secret();
    other.drop_secret();
    constexpr std::size_t count = 200;
    other.server_options.protocol = client_options.protocol = Protocol::plain;
    other.server_options.receive_count = count;
    Endpoint client;
    client_session->connect(
        other.listen().address(), [&](const Error&, const Endpoint& peer) { client = peer; }, client_options);
    poll_until([&] {
        uv_run(&other.loop, UV_RUN_NOWAIT);
        return client.is_open() && !other.accepted.empty();
    });
    client.on_close([](const Error&) {});
    client.unref();
    for (std::size_t number = 0; number < count; ++number) client.send(pattern(setting().scaled(2000, 100), number));
    run_to_end(loop);
    client_session.reset();

    Side& server = other.accepted.front();
    server.collect();
    CHECK_SUCCESS(other.await(server.closed));
    CHECK(server.messages.size() == count);
}

TEST_CASE_FIXTURE(Rig, "a thread that never stops sending does not keep an unreferenced endpoint's loop running") {
    const Listener listener = listen();
    std::thread flooder([address = listener.address(), options = client_options] {
        uv_loop_t own{};
        uv_loop_init(&own);
        Session session(&own, with_test_secret());
        const auto flood = [](const Error& error, const Endpoint& peer) {
            peer.on_close([](const Error&) {});
            if (!error) send_for_ever(peer);
        };
        session.connect(address, flood, options);
        uv_run(&own, UV_RUN_DEFAULT);
        session.close();
        uv_run(&own, UV_RUN_DEFAULT);
        uv_loop_close(&own);
    });
    run_until([&] { return !accepted.empty(); });
    listener.close();
    const Side& server = accepted.front();
    std::size_t received = 0;
    server.recv([&](Buffer) {
        ++received;
        pattern(KiB); // so that the sender stays ahead
    });
    run_until([&] { return received > setting().scaled(50'000, 5000); });
    server.unref();
    run_to_end(loop);
    CHECK(server.is_open());
    server.abort();
    await(server.closed);
    flooder.join();
}

TEST_CASE_FIXTURE(Rig, "a call holds the loop of an unreferenced endpoint until it has its result, and no longer") {
    const Pair pair = connect_unreferenced(*this);
    const Calls server(pair.server);
    const Calls client(pair.client);
    std::vector<Call> asked;
    server.serve([&](const Call& call) { asked.push_back(call); });
    std::optional<std::chrono::milliseconds> timeout;
    SUBCASE("with no deadline") {}
    SUBCASE("with a distant deadline") {
        timeout = 1h;
    }
    for (std::size_t round = 0; round < 2; ++round) {
        const Outcome answered;
        client.call(1, "question", answered.read_completion(), {.timeout = timeout});
        run_until([&] { return asked.size() > round && !pair.client.has_unconfirmed_work(); });
        CHECK(is_held(*this));
        asked.back().reply("answer");
        run_to_end(loop);
        CHECK(answered.data() == "answer");
    }

    const Outcome late;
    client.call(1, "question", late.read_completion(), {.timeout = 50ms});
    run_to_end(loop);
    check_error(late.error(), std::errc::timed_out);

    const Outcome cancelled;
    const Ticket ticket = client.call(1, "question", cancelled.read_completion(), {.timeout = timeout});
    ticket.cancel();
    run_to_end(loop);
    check_error(cancelled.error(), std::errc::operation_canceled);
    client.close();
    run_to_end(loop);
}

TEST_CASE_FIXTURE(Rig, "an unreferenced group holds the loop only for its join, its sends and its leave") {
    drop_secret();
    const GroupOptions options{.transport = setting().is_roce() ? Transport::verbs : Transport::software,
                               .network_interface = host};
    Subscriber subscriber(*this, server_session->join(own_group(), options));
    CHECK(is_held(*this));
    subscriber.unref();
    run_to_end(loop);
    subscriber.ref();
    CHECK(is_held(*this));
    subscriber.unref();

    const Group publisher = client_session->join(own_group(), options);
    publisher.unref();
    const std::array<Outcome, 3> outcomes;
    publisher.on_join(outcomes[0].completion());
    publisher.send("news", outcomes[1].completion());
    run_to_end(loop);
    run_until([&] { return !subscriber.messages.empty(); });
    publisher.on_close(outcomes[2].completion());
    CHECK(outcomes[0].calls() + outcomes[1].calls() == 2);
    publisher.leave();
    run_to_end(loop);
    CHECK(outcomes[2].calls() == 1);
}

TEST_CASE_FIXTURE(Rig, "an unreferenced timer lets uv_run return, and still fires") {
    const Outcome distant;
    const SessionTimer timer = start_timer(*server_session, 1h, distant.completion());
    timer.unref();
    run_to_end(loop);
    timer.ref();
    CHECK(is_held(*this));
    timer.unref();

    const Outcome soon;
    start_timer(*server_session, 5ms, soon.completion()).unref();
    CHECK_SUCCESS(await(soon));
    server_session->close();
    run_to_end(loop);
    check_error(distant.error(), std::errc::operation_canceled);
}

TEST_CASE("unref and ref do nothing to a handle to nothing, or to one that has outlived its session") {
    Rig rig;
    rig.drop_secret();
    const Listener listener = rig.listen();
    const Endpoint endpoint = rig.connect(listener).server;
    const Group group = rig.server_session->join(own_group(), {.network_interface = rig.host});
    const SessionTimer timer = start_timer(*rig.server_session, 1h, [](const Error&) {});
    rig.server_session.reset();
    rig.client_session.reset();
    const auto toggle = [](const auto&... handles) {
        (handles.unref(), ...);
        (handles.ref(), ...);
    };
    toggle(Endpoint(), Listener(), Group(), SessionTimer());
    toggle(endpoint, listener, group, timer);
    run_to_end(rig.loop);
}

TEST_CASE_FIXTURE(CRig, "C: each handle can be unreferenced") {
    drop_all_secrets();
    be_called().unref();
    uvrdma_endpoint_t* endpoint = log.endpoint;
    uvrdma_listener_t* listener = listen_in_c();
    uvrdma_timer_t* timer = nullptr;
    REQUIRE(uvrdma_start_timer(session, 3'600'000, Log::on_done, &log, &timer) == 0);
    auto options = sized<uvrdma_group_options_t>();
    options.network_interface = host.c_str();
    uvrdma_group_t* group = nullptr;
    REQUIRE(uvrdma_join(session, own_group().c_str(), &options, nullptr, nullptr, &group) == 0);
    uvrdma_unref(endpoint);
    uvrdma_listener_unref(listener);
    uvrdma_group_unref(group);
    uvrdma_timer_unref(timer);
    run_to_end(loop);

    const auto check_holds = [&](auto* handle, auto ref, auto unref) {
        ref(handle);
        CHECK(is_held(*this));
        unref(handle);
        ref(nullptr);
        unref(nullptr);
        run_to_end(loop);
    };
    check_holds(endpoint, uvrdma_ref, uvrdma_unref);
    check_holds(listener, uvrdma_listener_ref, uvrdma_listener_unref);
    check_holds(group, uvrdma_group_ref, uvrdma_group_unref);
    check_holds(timer, uvrdma_timer_ref, uvrdma_timer_unref);
}
