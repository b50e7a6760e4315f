// Options and lambdas that are written inside `co_await`, where GCC 12 destroys some temporaries twice.

#include "support/rig.hpp"

#include <uvrdma/coro_calls.hpp>

#include <set>

using namespace test;

namespace {

coro::Task<> connect_with_braces(Rig& rig, std::string address) {
    Session& session = *rig.client_session;
    const Transport transport = rig.client_options.transport;
    std::string long_text(32, 'x'); // too long to lie within a string
    co_await coro::connect(session, address, {.transport = transport, .timeout = 60s});
    co_await coro::connect(session, address, {.transport = transport, .private_data = "short"});
    co_await coro::connect(session, address, {.transport = transport, .private_data = long_text});
    co_await coro::with_timeout(session, 60s, coro::connect(session, address, {.transport = transport}));
    co_await coro::connect(session, address, {.transport = transport}, [&](const KeySource&) { return long_text; });

    const auto token = std::make_shared<std::string>("named");
    const auto named = [token](const KeySource&) { return *token; };
    co_await coro::connect(session, address, rig.client_options, named);
    Callback<std::string(const KeySource&)> moved = named;
    co_await coro::connect(session, address, rig.client_options, std::move(moved));
    co_await coro::sleep(session, 1ms); // the attempt keeps its callback until this coroutine waits again
    CHECK(token.use_count() == 2);
}

coro::Task<> accept_with_braces(Rig& rig) {
    const Transport transport = rig.server_options.transport;
    co_await coro::Listener(*rig.server_session, rig.host + ":0", {.transport = transport, .private_data = "hi"})
        .accept();
}

coro::Task<> call_with_braces(coro::Calls calls, int& settled) {
    const auto token = std::make_shared<int>();
    const auto named = [token, &settled] { ++settled; };
    co_await calls.call(1, "none");
    co_await calls.call(1, "timeout", {.timeout = 60s});
    co_await calls.call(1, "inline", {.timeout = 60s, .on_settled = [&settled] { ++settled; }});
    co_await calls.call(1, "named", {.on_settled = named});
    CallOptions options{.on_settled = named};
    co_await calls.call(1, "moved", std::move(options));
    co_await calls.call(1, "after the last has settled");
    CHECK(token.use_count() == 2);
}

} // namespace

TEST_CASE_FIXTURE(Rig, "connect takes options in braces, and callbacks, inside co_await") {
    const coro::Task<> task = connect_with_braces(*this, listen().address());
    run_until([&] { return task.is_done(); });
    CHECK_SUCCESS(task.error());
    run_until([&] { return accepted.size() == 7; });
    std::multiset<std::string> heard; // a server hands clients over in the order of their first frames
    for (const Side& side : accepted) heard.insert(side.private_data());
    const std::string long_text(32, 'x');
    CHECK((heard == std::multiset<std::string>{"", "short", long_text, "", long_text, "named", "named"}));
}

TEST_CASE_FIXTURE(Rig, "a listener takes options in braces inside co_await") {
    const coro::Task<> task = accept_with_braces(*this);
    server_session->close();
    run_until([&] { return task.is_done(); });
    check_error(task.error(), Errc::closed);
}

TEST_CASE_FIXTURE(Rig, "a call takes options in braces inside co_await") {
    const Pair pair = connect();
    Calls(pair.server).serve([](const Call& call) { call.reply(); });
    int settled = 0;
    const coro::Task<> task = call_with_braces(coro::Calls(coro::Endpoint(pair.client)), settled);
    run_until([&] { return task.is_done(); });
    CHECK_SUCCESS(task.error());
    CHECK(settled == 3);
}
