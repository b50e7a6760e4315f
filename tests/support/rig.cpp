#include "support/rig.hpp"

#include "support/crowd.hpp"

#include <cstdlib>
#include <utility>

namespace test {
namespace {

std::string variable(const char* name, const char* fallback) {
    const char* value = std::getenv(name);
    return value ? value : fallback;
}

Transport transport_in(const char* name) {
    return variable(name, "") == "verbs" ? Transport::verbs : Transport::software;
}

std::optional<std::string> secret_in(const char* name) {
    const std::string secret = variable(name, "");
    return secret.empty() ? std::nullopt : std::optional(secret);
}

/// Keeps a run from passing on another path than the one that it is named after.
void check_sharing(const Endpoint& client, const Options& options) {
    if (options.transport != Transport::automatic || options.protocol == Protocol::plain) {
        CHECK_FALSE(client.shares_memory());
    } else if (setting().shares_memory) {
        CHECK_MESSAGE(client.shares_memory(), client.fallback_reason());
    }
}

} // namespace

const Setting& setting() {
    static const Setting found{transport_in("TEST_SERVER"),
                               transport_in("TEST_CLIENT"),
                               variable("TEST_HOST", "127.0.0.1"),
                               variable("TEST_HOST6", "::1"),
                               variable("TEST_CRC", "").empty() ? std::nullopt : std::optional(true),
                               !variable("TEST_NO_ATOMICS", "").empty(),
                               !variable("TEST_SHARED_MEMORY", "").empty(),
                               secret_in("TEST_SECRET"),
                               !variable("TEST_CROWD", "").empty()};
    return found;
}

SessionOptions with_test_secret(SessionOptions options) {
    if (!options.secret) options.secret = setting().secret;
    return options;
}

void check_encryption(const Endpoint& endpoint) {
    const bool is_on_tcp = endpoint.transport() == Transport::software && !endpoint.shares_memory();
    CHECK(endpoint.is_encrypted() == is_on_tcp);
}

Completion Outcome::completion() const {
    return [state = state_](const Error& error) {
        ++state->calls;
        state->error = error;
    };
}

Callback<void(const Error&, Buffer)> Outcome::read_completion() const {
    return [state = state_](const Error& error, Buffer data) {
        *state = {state->calls + 1, error, std::string(data.text())};
    };
}

Side::Side(const Endpoint& endpoint) : Endpoint(endpoint) {
    on_close(closed.completion());
}

void Side::collect() {
    recv([this](Buffer message) { messages.emplace_back(message.text()); });
}

Rig::Rig(const SessionOptions& options)
    : server_options{.transport = setting().request_for(setting().server), .crc = setting().crc},
      client_options{.transport = setting().request_for(setting().client), .crc = setting().crc},
      session_options_(options) {
    if (setting().has_crowd) gather_crowd();
    uv_loop_init(&loop);
    server_session = std::make_unique<Session>(&loop, with_test_secret(options));
    client_session = std::make_unique<Session>(&loop, with_test_secret(options));
}

Rig::~Rig() {
    // Not `close`, whose callbacks would use the test's locals.
    client_session.reset();
    server_session.reset();
    uv_run(&loop, UV_RUN_DEFAULT);
    CHECK(uv_loop_close(&loop) == 0);
}

bool Rig::run_within(const std::function<bool()>& done, std::chrono::milliseconds time) {
    struct Watch {
        uv_timer_t timer;
        uv_prepare_t before_sleep;
        const std::function<bool()>* done;
        bool expired;
        int open_handles;
    };
    auto* watch = new Watch{{}, {}, &done, false, 2};
    watch->timer.data = watch->before_sleep.data = watch;
    uv_update_time(&loop);
    uv_timer_init(&loop, &watch->timer);
    uv_timer_start(
        &watch->timer, [](uv_timer_t* timer) { static_cast<Watch*>(timer->data)->expired = true; },
        static_cast<std::uint64_t>(time.count()), 0);
    // One turn of the loop can make `done` true and then sleep.
    uv_prepare_init(&loop, &watch->before_sleep);
    uv_prepare_start(&watch->before_sleep, [](uv_prepare_t* handle) {
        const auto* own = static_cast<Watch*>(handle->data);
        if (own->expired || (*own->done)()) uv_stop(handle->loop);
    });
    while (!watch->expired && !done()) uv_run(&loop, UV_RUN_ONCE);
    const bool result = done();
    const auto release = [](uv_handle_t* handle) {
        auto* own = static_cast<Watch*>(handle->data);
        if (--own->open_handles == 0) delete own;
    };
    uv_close(reinterpret_cast<uv_handle_t*>(&watch->timer), release);
    uv_close(reinterpret_cast<uv_handle_t*>(&watch->before_sleep), release);
    return result;
}

void Rig::run_until(const std::function<bool()>& done, std::chrono::seconds patience) {
    REQUIRE_MESSAGE(run_within(done, patience), "what the test waits for did not happen");
}

void Rig::poll_until(const std::function<bool()>& done, std::chrono::seconds patience) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (!done()) {
        REQUIRE_MESSAGE((std::chrono::steady_clock::now() < deadline), "what the test waits for did not happen");
        run_for(10ms);
    }
}

int Rig::await(Child& child, std::chrono::seconds patience) {
    INFO(child.output());
    poll_until([&] { return child.status().has_value(); }, patience);
    return *child.status();
}

std::string Rig::await_line(Child& child, const std::string& prefix) {
    INFO(child.output());
    poll_until([&] { return child.status() || child.line_after(prefix); }, 300s);
    REQUIRE(child.line_after(prefix));
    return *child.line_after(prefix);
}

void Rig::run_for(std::chrono::milliseconds time) {
    run_within([] { return false; }, time);
}

const Error& Rig::await(const Outcome& outcome) {
    run_until([&] { return outcome.calls() > 0; });
    CHECK(outcome.calls() == 1);
    return outcome.error();
}

void Rig::await_messages(const Side& side, std::size_t count) {
    run_until([&] { return side.messages.size() >= count || side.closed.calls() > 0; });
    REQUIRE_MESSAGE(side.messages.size() == count, side.closed.error());
}

void Rig::drop_secret() {
    drop_clients_secret();
    if (!std::exchange(server_has_test_secret_, false)) return;
    server_session = std::make_unique<Session>(&loop, session_options_);
}

void Rig::drop_clients_secret() {
    if (!std::exchange(client_has_test_secret_, false)) return;
    client_session = std::make_unique<Session>(&loop, session_options_);
}

Listener Rig::listen() {
    return server_session->listen(
        host + ":0", [this](const Endpoint& peer) { accepted.emplace_back(peer); }, server_options);
}

Dialled Rig::dial(const std::string& address) {
    const auto result = std::make_shared<std::optional<Dialled>>();
    client_session->connect(
        address,
        [result](const Error& error, const Endpoint& server) {
            *result = {error, server};
        },
        client_options);
    CHECK_FALSE(result->has_value());
    run_until([&] { return result->has_value(); });
    if ((*result)->error) return **result;
    check_sharing((*result)->endpoint, client_options);
    if (client_has_test_secret_) check_encryption((*result)->endpoint);
    return **result;
}

Pair Rig::connect(const std::string& address) {
    const std::size_t before = accepted.size();
    const Dialled dialled = dial(address);
    REQUIRE_MESSAGE(!dialled.error, dialled.error);
    connected.emplace_back(dialled.endpoint);
    run_until([&] { return accepted.size() > before; });
    if (server_has_test_secret_) check_encryption(accepted.back());
    return {accepted.back(), connected.back()};
}

Pair Rig::connect_plain() {
    drop_secret();
    server_options.protocol = client_options.protocol = Protocol::plain;
    return connect();
}

void Rig::check_works(const Pair& pair) {
    for (const auto& [from, to] : {Pair{pair.client, pair.server}, Pair{pair.server, pair.client}}) {
        to.collect();
        from.send("still there");
        await_messages(to, to.messages.size() + 1);
        CHECK(to.messages.back() == "still there");
    }
}

std::vector<std::string> on_transport([[maybe_unused]] Transport transport, const std::string& program,
                                      const std::vector<std::string>& arguments) {
    std::vector<std::string> command;
#ifndef _WIN32 // which has only one transport, and no env
    command = {"env", std::string("UVRDMA_TRANSPORT=") + to_string(setting().request_for(transport))};
#endif
    command.push_back(built(program));
    command.insert(command.end(), arguments.begin(), arguments.end());
    return command;
}

Error thrown_by(const std::function<void()>& call) {
    try {
        call();
    } catch (const Error& error) {
        return error;
    }
    return {};
}

} // namespace test
