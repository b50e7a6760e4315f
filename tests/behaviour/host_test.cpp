// A session in a host that closes every handle of its loop, as luv does at its end.

#include "support/c_rig.hpp"
#include "support/subscriber.hpp"

#include <uvrdma/calls.hpp>

#include <cstring>

using namespace test;

namespace {

/// A loop whose owner knows nothing of uvrdma.
class Host {
public:
    Host() {
        uv_loop_init(&loop_);
        loop_.data = this;
    }

    uv_loop_t* loop() { return &loop_; }
    bool has_closed_handles() const { return has_closed_handles_; }

    void close_all_handles() {
        has_closed_handles_ = true;
        const auto close = [](uv_handle_t* handle, void* /*argument*/) {
            CHECK(handle->data == nullptr);
            if (uv_is_closing(handle) != 0) return;
            ++of(handle).closing_count_;
            uv_close(handle, [](uv_handle_t* closed) { --of(closed).closing_count_; });
        };
        uv_walk(&loop_, close, nullptr);
    }

    /// Ends the loop, and spoils its memory.
    void end() {
        CHECK(uv_run(&loop_, UV_RUN_DEFAULT) == 0);
        REQUIRE(uv_loop_close(&loop_) == 0);
        CHECK(closing_count_ == 0);
        std::memset(&loop_, 0xff, sizeof loop_);
    }

    bool is_loop_untouched() const {
        return std::ranges::all_of(std::as_bytes(std::span(&loop_, 1)),
                                   [](std::byte one) { return one == std::byte{0xff}; });
    }

private:
    static Host& of(const uv_handle_t* handle) { return *static_cast<Host*>(handle->loop->data); }

    uv_loop_t loop_{};
    int closing_count_ = 0;
    bool has_closed_handles_ = false;
};

/// A session that talks to itself without end, and has one of everything.
struct Guest {
    explicit Guest(uv_loop_t* loop)
        : session(std::make_unique<Session>(loop, with_test_secret())),
          without_secret(setting().secret ? std::make_unique<Session>(loop) : nullptr) {
        session->on_log([](std::string_view) {});
        groups_session().on_log([](std::string_view) {});
        region = session->expose(memory, Access::read);
        const Options listening{.transport = setting().request_for(setting().server)};
        listener = session->listen(
            setting().host + ":0", [this](const Endpoint& peer) { serve(peer); }, listening);
        const Options connecting{.transport = setting().request_for(setting().client)};
        const auto on_connect = [this](const Error& error, const Endpoint& peer) {
            note_callback();
            CHECK_SUCCESS(error);
            client = Calls(peer);
            ask();
        };
        session->connect(listener.address(), on_connect, connecting);
        session->connect("localhost:1", [this](const Error&, const Endpoint&) { note_callback(); });
        session
            ->connect(
                listener.address(), [this](const Error&, const Endpoint&) { note_callback(); }, connecting)
            .cancel();
        group = groups_session().join(own_group(), {.network_interface = setting().host});
        group.recv([this](Buffer, const std::string&) { note_callback(); });
        start_timer(*session, 1h, [this](const Error&) { note_callback(); });
    }

    Session& groups_session() const { return without_secret ? *without_secret : *session; }

    void serve(const Endpoint& peer) {
        note_callback();
        server = peer;
        Calls(peer).serve([this](const Call& call) {
            note_callback();
            call.reply(region.key(server).to_bytes());
        });
    }

    void ask() {
        group.send("news");
        const auto read = [this](const Error& error, Buffer key) {
            note_callback();
            if (error) return;
            client.endpoint().read(RemoteKey::from_bytes(key), [this](const Error& failure, Buffer) {
                ++reads;
                note_callback();
                if (!failure) ask();
            });
        };
        client.call(1, "", read, {.timeout = 1h});
    }

    void note_callback() {
        ++callbacks;
        if (on_callback) on_callback();
    }

    /// What the destructors of a program might do.
    void say_goodbye() {
        const auto on_end = [this](const Error&) { note_callback(); };
        if (server != Endpoint()) {
            server.send(pattern(MiB), on_end);
            server.unref();
            server.ref();
            server.close();
        }
        group.send("goodbye", on_end);
        group.leave();
        listener.close();
        start_timer(*session, 1ms, on_end);
        region = {};
    }

    std::string memory = pattern(64 * KiB);
    std::unique_ptr<Session> session;
    std::unique_ptr<Session> without_secret; ///< For the group, if `session` has a secret.
    Region region;
    Listener listener;
    Endpoint server;
    Calls client;
    Group group;
    int callbacks = 0;
    int reads = 0;
    std::function<void()> on_callback;
};

} // namespace

TEST_CASE("a host may close every handle in any turn of its loop, and the program ends cleanly") {
    bool is_at_work = false;
    for (int turns = 0; !is_at_work; turns += 1 + turns / static_cast<int>(setting().scaled(16, 2))) {
        INFO("after ", turns, " turns");
        Host host;
        Guest guest(host.loop());
        for (int turn = 0; turn < turns && guest.reads < 2; ++turn) uv_run(host.loop(), UV_RUN_ONCE);
        is_at_work = guest.reads >= 2;
        host.close_all_handles();
        const int callbacks = guest.callbacks;

        const bool ends_before_loop = turns % 2 == 0;
        const auto end_guest = [&] {
            guest.say_goodbye();
            guest.session.reset();
        };
        if (ends_before_loop) end_guest();
        host.end();
        if (!ends_before_loop) end_guest();
        CHECK(guest.callbacks == callbacks);
        CHECK(host.is_loop_untouched());
    }
}

TEST_CASE("a host may close every handle from any callback of the session") {
    for (int callbacks = 1; callbacks <= static_cast<int>(setting().scaled(12, 6)); ++callbacks) {
        INFO("in callback ", callbacks);
        Host host;
        Guest guest(host.loop());
        guest.on_callback = [&] {
            if (guest.callbacks == callbacks) host.close_all_handles();
        };
        host.end();
        CHECK(host.has_closed_handles());
        guest.session.reset();
        CHECK(host.is_loop_untouched());
    }
}

TEST_CASE("once a host has closed the handles, nothing new starts, and close finishes at once") {
    Host host;
    Guest guest(host.loop());
    while (guest.reads == 0) uv_run(host.loop(), UV_RUN_ONCE);
    SUBCASE("while it is open") {}
    SUBCASE("while it is closing") {
        guest.session->close();
    }
    host.close_all_handles();
    host.end();

    CHECK_FALSE(guest.server.is_open());
    CHECK_FALSE(guest.group.is_open());
    Session& session = *guest.session;
    const auto check_refused = [](const std::function<void()>& start) {
        check_error(thrown_by(start), Errc::closed, {"closed its libuv handles"});
    };
    check_refused([&] { session.listen(":0", [](const Endpoint&) {}); });
    check_refused([&] { session.connect("localhost:1", [](const Error&, const Endpoint&) {}); });
    check_refused([&] { guest.groups_session().join(own_group()); });
    session.close([&] { guest.session.reset(); });
    CHECK_FALSE(guest.session);
    CHECK(host.is_loop_untouched());
}

TEST_CASE_FIXTURE(CRig, "C: once a host has closed the handles, close frees the session, and its peers see the end") {
    Host other;
    uvrdma_session_t* guest = nullptr;
    REQUIRE(open_with_test_secret(other.loop(), &guest) == 0);
    Log opened;
    REQUIRE(uvrdma_connect(guest, listen().address().c_str(), &c_client_options, Log::on_endpoint, &opened) == 0);
    poll_until([&] {
        uv_run(other.loop(), UV_RUN_NOWAIT);
        return opened.endpoint && !accepted.empty();
    });
    Log closed;
    SUBCASE("while it is open") {}
    SUBCASE("while it is closing") {
        uvrdma_session_close(guest, Log::on_done, &closed);
    }
    other.close_all_handles();
    other.end();

    uvrdma_session_close(guest, Log::on_done, &closed);
    CHECK(closed.statuses.size() == 1);
    CHECK(await(accepted.front().closed));
}

TEST_CASE_FIXTURE(Rig, "a share whose host has closed its handles gets no more clients") {
    const Listener listener = listen();
    Host other;
    Session guest(other.loop(), with_test_secret());
    const Listener share = guest.share(listener, [](const Endpoint&) {});
    other.close_all_handles();
    other.end();
    for (int count = 0; count < 3; ++count) connect(listener);

    listener.on_request([&](const Request& request) { request.hand_to(share); });
    check_error(dial(listener.address()).error, Errc::rejected, {"closed"});
}
