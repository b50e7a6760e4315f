// A forked child that exits, idles or misuses a session changes nothing for its parent. A daemon takes the session
// over.

#include "support/process.hpp"
#include "support/rig.hpp"
#include "support/subscriber.hpp"

#include <uvrdma/calls.hpp>

#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>

using namespace test;

namespace {

/// A fork of the test. It is killed when this is destroyed.
class Fork {
public:
    /// The child's exit status is what `body` returns.
    explicit Fork(const std::function<int()>& body) : id_(fork_at_rest()) {
        if (id_ != 0) return;
        dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
        alarm(120);
        _exit(body());
    }
    Fork(const Fork&) = delete;
    Fork& operator=(const Fork&) = delete;
    ~Fork() {
        if (id_ == 0) return;
        kill(id_, SIGKILL);
        waitpid(id_, nullptr, 0);
    }

    /// Waits for the end, and gives what `waitpid` tells.
    int status() {
        int status = -1;
        waitpid(std::exchange(id_, 0), &status, 0);
        return status;
    }

private:
    pid_t id_;
};

int idle() {
    while (true) pause();
}

bool is_refused_in_child(const std::function<void()>& use) {
    return thrown_by(use) == std::errc::operation_not_permitted;
}

/// It has a connection, exposed memory, a listener, and a client that waits for that listener's answer.
struct ForkRig : Rig {
    ForkRig() {
        check_works(pair);
        listener.on_request([this](const Request& request) { waiting = request; });
        client_session->connect(
            listener.address(),
            [done = late.completion()](const Error& error, const Endpoint&) mutable { done(error); }, client_options);
        // A job on another thread, such as siw's connect, would never finish in a child.
        run_until([&] { return waiting.has_value() && loop.active_reqs.count == 0; });
        listener.on_request({});
    }

    int destroy_everything() {
        region = {};
        waiting.reset();
        client_session.reset();
        server_session.reset();
        return 0;
    }

    void check_parent_is_unharmed() {
        check_works(pair);
        CHECK(pair.server.messages.size() == 2);
        const Outcome read;
        pair.client.read(key, read.read_completion());
        CHECK_SUCCESS(await(read));
        CHECK((read.data() == memory));
        const std::size_t before = accepted.size();
        waiting->accept();
        CHECK_SUCCESS(await(late));
        run_until([&] { return accepted.size() > before; });
        check_works(connect(listener));
    }

    Listener listener = listen();
    Pair pair = connect(listener);
    std::string memory = pattern(10 * KiB);
    Region region = server_session->expose(memory, Access::read);
    RemoteKey key = region.key(pair.server);
    std::optional<Request> waiting;
    Outcome late;
};

/// Echoes on every connection of a session whose loop has forked, until one ends.
int serve_as_daemon(Rig& rig) {
    bool has_ended = false;
    const auto echo = [&](const Endpoint& peer) {
        peer.recv([peer](Buffer message) { peer.send(std::move(message)); });
        peer.on_close([&](const Error&) { has_ended = true; });
    };
    const Endpoint older = rig.server_session->endpoints().at(0);
    echo(older);
    older.send("before the loop runs");
    rig.client_session.reset();
    std::size_t served = 1;
    while (!has_ended) {
        uv_run(&rig.loop, UV_RUN_ONCE);
        if (served < rig.accepted.size()) echo(rig.accepted[served++]);
    }
    return 0;
}

/// While it exists, a lookup of `name` does not return. After that, the name is unknown.
struct StalledLookups {
    static constexpr std::string_view name = "stalled.invalid";
    static inline std::atomic<bool> are_held;
    static inline std::atomic<int> running;

    StalledLookups() { are_held = true; }
    StalledLookups(const StalledLookups&) = delete;
    StalledLookups& operator=(const StalledLookups&) = delete;
    ~StalledLookups() {
        are_held = false;
        are_held.notify_all();
        while (running > 0) uv_sleep(1);
    }
};

Outcome start_connect(Session& session, std::string_view host, const Options& options = {}) {
    const Outcome outcome;
    session.connect(
        std::string(host) + ":1",
        [done = outcome.completion()](const Error& error, const Endpoint&) mutable { done(error); }, options);
    return outcome;
}

} // namespace

// This takes the place of the C library's function in the whole program.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): its names are reserved
extern "C" int getaddrinfo(const char* host, const char* service, const addrinfo* hints, addrinfo** found) {
    if (!host || host != StalledLookups::name) {
        return reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"))(host, service, hints, found);
    }
    ++StalledLookups::running;
    StalledLookups::are_held.wait(true);
    --StalledLookups::running;
    return EAI_NONAME;
}

TEST_CASE_FIXTURE(ForkRig, "a child that destroys its copies leaves the parent alone") {
    bool forks_loop = false;
    SUBCASE("at once") {}
    SUBCASE("after uv_loop_fork") {
        forks_loop = true;
    }
    Fork child([&] {
        if (forks_loop) uv_loop_fork(&loop);
        const std::size_t descriptors = open_descriptors().size();
        destroy_everything();
        const bool has_closed_descriptors = open_descriptors().size() < descriptors;
        uv_run(&loop, UV_RUN_DEFAULT);
        return has_closed_descriptors && uv_loop_close(&loop) == 0 ? 0 : 1;
    });
    CHECK(child.status() == 0);
    check_parent_is_unharmed();
}

TEST_CASE_FIXTURE(ForkRig, "a child that destroys its copies at each step of a handshake does not spoil it") {
    const std::size_t before = accepted.size();
    const Outcome opened;
    Endpoint client;
    client_session->connect(
        listener.address(),
        [&, done = opened.completion()](const Error& error, const Endpoint& endpoint) mutable {
            client = endpoint;
            done(error);
        },
        client_options);
    constexpr int most_steps = 12;
    for (int step = 0; step < most_steps && accepted.size() == before; ++step) {
        Fork child([&] { return destroy_everything(); });
        CHECK(child.status() == 0);
        uv_run(&loop, UV_RUN_NOWAIT);
    }
    CHECK_SUCCESS(await(opened));
    run_until([&] { return accepted.size() > before; });
    const Outcome sent;
    client.send("still whole", sent.completion());
    CHECK_SUCCESS(await(sent));
    check_parent_is_unharmed();
}

TEST_CASE_FIXTURE(ForkRig, "a child can exit after its parent has looked up a name") {
    const Outcome looked_up;
    client_session->connect(
        "localhost:1", [done = looked_up.completion()](const Error& error, const Endpoint&) mutable { done(error); },
        {.transport = Transport::software});
    CHECK(await(looked_up) == std::errc::connection_refused);
    std::fflush(nullptr);
    // Unlike _exit, this runs the clean-up of libuv.
    Fork child([]() -> int { std::exit(0); });
    CHECK(child.status() == 0);
    check_parent_is_unharmed();
}

TEST_CASE_FIXTURE(Rig, "a child can look up a name although its parent's lookups were running at the fork") {
    std::optional<StalledLookups> stalled(std::in_place);
    std::vector<Outcome> parents(40);
    for (Outcome& outcome : parents) outcome = start_connect(*client_session, StalledLookups::name, {.timeout = 120s});
    poll_until([] { return StalledLookups::running >= 1; });
    Fork child([] {
        Rig own;
        const Outcome outcome = start_connect(*own.client_session, "localhost", {.transport = Transport::software});
        while (outcome.calls() == 0) uv_run(&own.loop, UV_RUN_ONCE);
        return outcome.error() == std::errc::connection_refused ? 0 : 1;
    });
    CHECK(child.status() == 0);
    stalled.reset();
    for (const Outcome& outcome : parents) check_error(await(outcome), Errc::unknown_host);
}

TEST_CASE_FIXTURE(Rig, "stalled lookups hold up neither libuv's pool nor the session's close") {
    const StalledLookups stalled;
    for (int count = 0; count < 40; ++count) start_connect(*client_session, StalledLookups::name, {.timeout = 120s});
    poll_until([] { return StalledLookups::running >= 2; }); // all that libuv's pool would allow
    uv_work_t work{};
    const uv_work_cb do_nothing = [](uv_work_t*) {};
    uv_queue_work(&loop, &work, do_nothing, nullptr);
    const Outcome closed;
    client_session->close([done = closed.completion()]() mutable { done({}); });
    run_until([&] { return closed.calls() == 1 && loop.active_reqs.count == 0; });
}

TEST_CASE_FIXTURE(ForkRig, "a child's own session cannot share its parent's listener, but a daemon's can") {
    Fork child([&] {
        uv_loop_t own_loop{};
        uv_loop_init(&own_loop);
        Session own(&own_loop, with_test_secret());
        const auto share = [&] { own.share(listener, [](const Endpoint&) {}); };
        if (!is_refused_in_child(share)) return 1;
        uv_loop_fork(&loop);
        return thrown_by(share) ? 2 : 0;
    });
    CHECK(child.status() == 0);
    check_parent_is_unharmed();
}

TEST_CASE_FIXTURE(ForkRig, "a child that uses its parent's session gets errors, and sends nothing") {
    Fork child([&] {
        const std::vector<std::function<void()>> uses{
            [&] { pair.client.send("from the child"); },
            [&] { pair.client.send(pattern(MiB), [](const Error&) {}); },
            [&] { pair.client.read(key, [](const Error&, Buffer) {}); },
            [&] { pair.client.flush([](const Error&) {}); },
            [&] { Stream(pair.client).write("from the child"); },
            [&] { Calls(pair.server).call(1, "from the child", [](const Error&, Buffer) {}); },
            [&] { static_cast<void>(region.key(pair.server)); },
            [&] { waiting->reject(); },
            [&] { client_session->connect(listener.address(), [](const Error&, const Endpoint&) {}); },
            [&] { listen(); },
        };
        return std::ranges::all_of(uses, is_refused_in_child) && !pair.client.is_open() ? 0 : 1;
    });
    CHECK(child.status() == 0);
    check_parent_is_unharmed();
}

TEST_CASE_FIXTURE(ForkRig, "a child that ends things, or runs the loop, leaves the parent alone") {
    const auto end_everything = [&] {
        pair.client.abort_operations();
        pair.client.abort();
        pair.server.close();
        listener.close();
        client_session->close();
        server_session->close();
    };
    std::function<void()> misuse;
    SUBCASE("it runs the loop without uv_loop_fork") {
        misuse = [&] { uv_run(&loop, UV_RUN_DEFAULT); };
    }
    SUBCASE("it closes, and runs the loop without uv_loop_fork") {
        misuse = [&] {
            end_everything();
            uv_run(&loop, UV_RUN_DEFAULT);
        };
    }
    SUBCASE("it sends and closes after uv_loop_fork, and never runs the loop") {
        misuse = [&] {
            uv_loop_fork(&loop);
            pair.client.send("from the child");
            end_everything();
        };
    }
    Fork child([&] {
        misuse();
        return destroy_everything();
    });
    CHECK(child.status() == 0);
    check_parent_is_unharmed();
}

TEST_CASE_FIXTURE(Rig, "a child that is forked in a callback, and returns from it, leaves the parent alone") {
    const Pair pair = connect();
    pair.client.collect();
    pid_t child = -1;
    pair.server.recv([&](Buffer message) {
        pair.server.send("first");
        pair.server.send("gathered");
        child = fork_at_rest();
        if (child == 0) dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
        if (child != 0) waitpid(child, nullptr, 0);
        pair.server.send(std::move(message)); // in the child, this throws into the library
    });
    pair.client.send("last");
    while (child < 0) uv_run(&loop, UV_RUN_ONCE);
    if (child == 0) {
        uv_run(&loop, UV_RUN_DEFAULT);
        _exit(0);
    }
    await_messages(pair.client, 3);
    CHECK((pair.client.messages == std::vector<std::string>{"first", "gathered", "last"}));
    check_works(pair);
}

TEST_CASE_FIXTURE(Rig, "a child that is forked in a group's callback, and returns from it, takes no datagram") {
    drop_secret();
    const GroupOptions options{.transport = setting().is_roce() ? Transport::verbs : Transport::software,
                               .network_interface = host};
    const Subscriber member(*this, server_session->join(own_group(), options));
    pid_t child = -1;
    std::vector<std::string> heard;
    member.recv([&](Buffer message, const std::string&) {
        heard.emplace_back(message.text());
        if (child >= 0) return;
        child = fork_at_rest();
        if (child == 0) dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
        if (child != 0) waitpid(child, nullptr, 0);
    });
    const std::vector<std::string> sent{"first", "second", "third", "last"};
    for (const std::string& message : sent) member.send(message);
    while (child < 0) uv_run(&loop, UV_RUN_ONCE);
    if (child == 0) {
        uv_run(&loop, UV_RUN_DEFAULT);
        _exit(0);
    }
    run_until([&] { return heard.back() == sent.back(); });
    CHECK((heard == sent));
}

TEST_CASE_FIXTURE(ForkRig, "while a child idles, the parent's endings take effect") {
    const Fork child(idle);
    SUBCASE("abort") {
        pair.server.abort();
        CHECK(await(pair.client.closed));
    }
    SUBCASE("close") {
        pair.server.close();
        CHECK_SUCCESS(await(pair.client.closed));
        CHECK_SUCCESS(await(pair.server.closed));
    }
    SUBCASE("closing a listener") {
        listener.close();
        CHECK(await(late));
        check_error(dial(listener.address()).error, std::errc::connection_refused);
    }
    SUBCASE("destroying a session that has run since") {
        uv_run(&loop, UV_RUN_NOWAIT);
        server_session.reset();
        CHECK(await(pair.client.closed));
        check_error(dial(listener.address()).error, std::errc::connection_refused);
    }
}

TEST_CASE_FIXTURE(Rig, "while a child idles, a closed listener's port is free, and an abort is no clean end") {
    drop_secret();
    if (setting().is_lab()) host = "127.0.0.1"; // an adapter has no reset, and may keep a port for a while
    server_options.transport = client_options.transport = Transport::software;
    server_options.protocol = client_options.protocol = Protocol::plain;
    const Listener listener = listen();
    const Pair pair = connect(listener);
    const Fork child(idle);
    listener.close();
    pair.server.abort();
    check_error(await(pair.client.closed), std::errc::connection_reset);
    CHECK_SUCCESS(thrown_by([&] {
        server_session->listen(
            listener.address(), [](const Endpoint&) {}, server_options);
    }));
}

// tests/deployment/ has the daemon on an adapter, where older connections stay with the parent.
TEST_CASE("a daemon takes over its parent's listener and connection, although the parent destroys its session") {
    Rig daemon;
    Rig outside;
    for (Rig* rig : {&daemon, &outside}) {
        rig->host = "127.0.0.1";
        rig->server_options.transport = rig->client_options.transport = setting().request_for(Transport::software);
    }
    const std::string address = daemon.listen().address();
    outside.client_session->connect(
        address, [&](const Error&, const Endpoint& server) { outside.connected.emplace_back(server).collect(); },
        outside.client_options);
    outside.poll_until([&] {
        uv_run(&daemon.loop, UV_RUN_NOWAIT);
        return !outside.connected.empty() && !daemon.accepted.empty();
    });

    std::array<int, 2> parent_is_gone{};
    REQUIRE(pipe(parent_is_gone.data()) == 0);
    Fork child([&] {
        close(parent_is_gone[1]);
        char nothing = 0;
        return read(parent_is_gone[0], &nothing, 1) == 0 && uv_loop_fork(&daemon.loop) == 0 ? serve_as_daemon(daemon)
                                                                                            : 1;
    });
    daemon.server_session.reset();
    for (const int end : parent_is_gone) close(end);

    Side& older = outside.connected.front();
    older.send("older");
    outside.await_messages(older, 2);
    CHECK((older.messages == std::vector<std::string>{"before the loop runs", "older"}));
    Side& newer = outside.connected.emplace_back(outside.dial(address).endpoint);
    newer.collect();
    newer.send("newer");
    outside.await_messages(newer, 1);
    newer.abort();
    CHECK(child.status() == 0);
}

TEST_CASE_FIXTURE(Rig, "a helper that a daemon forks before it runs its loop leaves the daemon alone") {
    host = "127.0.0.1";
    server_options.transport = client_options.transport = setting().request_for(Transport::software);
    const Pair pair = connect();
    pair.server.recv([&](Buffer message) { pair.server.send(std::move(message)); });
    std::function<int()> help;
    SUBCASE("it destroys its copies") {
        help = [&] {
            client_session.reset();
            server_session.reset();
            return 0;
        };
    }
    SUBCASE("it uses the session") {
        help = [&] { return is_refused_in_child([&] { pair.client.send("from the helper"); }) ? 0 : 1; };
    }
    Fork daemon([&] {
        uv_loop_fork(&loop);
        // libuv fills the new epoll set when the loop runs, so only after that could the helper empty it.
        std::array<int, 2> loop_has_run{};
        if (pipe(loop_has_run.data()) != 0) return 1;
        Fork helper([&] {
            close(loop_has_run[1]);
            char nothing = 0;
            return read(loop_has_run[0], &nothing, 1) == 0 ? help() : 1;
        });
        uv_run(&loop, UV_RUN_NOWAIT);
        close(loop_has_run[1]);
        if (helper.status() != 0) return 2;
        pair.client.collect();
        pair.client.send("from the daemon");
        return run_within([&] { return !pair.client.messages.empty(); }, 20s) ? 0 : 3;
    });
    CHECK(daemon.status() == 0);
}

TEST_CASE_FIXTURE(Rig, "a child can neither start nor cancel keep_connected, which goes on in its parent") {
    const std::string address = listen().address();
    const auto keep = [this](const Endpoint& server) { connected.emplace_back(server); };
    const Attempt attempt = client_session->keep_connected(address, keep, client_options);
    run_until([&] { return !connected.empty() && !accepted.empty() && loop.active_reqs.count == 0; });
    Fork child([&] {
        const bool is_refused = is_refused_in_child([&] { client_session->keep_connected(address, keep); });
        attempt.cancel();
        connected.front().abort();
        client_session.reset();
        return is_refused ? 0 : 1;
    });
    CHECK(child.status() == 0);
    check_works({accepted.front(), connected.front()});
    accepted.front().abort();
    run_until([&] { return connected.size() == 2 && accepted.size() == 2; });
    check_works({accepted.back(), connected.back()});
}
