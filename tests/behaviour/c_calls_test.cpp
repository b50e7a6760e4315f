#include "support/c_rig.hpp"

#include <uvrdma/calls.hpp>

using namespace test;

namespace {

/// Calls between C and C++. Each side keeps the other's calls for the test to answer.
struct CCallsRig : CRig {
    void open(const uvrdma_call_limits_t* limits = nullptr) {
        peer = Calls(be_called());
        peer.serve([this](const Call& call) { asked_of_peer.push_back(call); });
        const auto keep = [](uvrdma_call_t* call, void* rig) { static_cast<CCallsRig*>(rig)->asked = call; };
        check_refused(uvrdma_calls_serve(log.endpoint, keep, this), "needs uvrdma_calls_init");
        REQUIRE(uvrdma_calls_init(log.endpoint, limits) == 0);
        REQUIRE(uvrdma_calls_serve(log.endpoint, keep, this) == 0);
    }

    /// Makes a call from C++, and waits until it is `asked`.
    Outcome ask(CallOptions options = {}) {
        const Outcome outcome;
        asked = nullptr;
        peers_ticket = peer.call(7, "question", outcome.read_completion(), std::move(options));
        run_until([this] { return asked != nullptr; });
        return outcome;
    }

    int call(const uvrdma_call_options_t* options = nullptr, uvrdma_ticket_t** ticket = nullptr) {
        return uvrdma_calls_call(log.endpoint, 9, "ping", 4, options, Log::on_reply, &log, ticket);
    }

    const Call& await_call_at_peer() {
        run_until([this] { return !asked_of_peer.empty(); });
        return asked_of_peer.front();
    }

    Calls peer;
    Ticket peers_ticket;
    std::deque<Call> asked_of_peer;
    uvrdma_call_t* asked = nullptr;
};

} // namespace

TEST_CASE_FIXTURE(CCallsRig, "C: a call is answered, or made to fail") {
    open();
    const Outcome answered = ask();
    CHECK(uvrdma_call_method(asked) == 7);
    CHECK(bytes_from(uvrdma_call_request, asked) == "question");
    CHECK(uvrdma_call_time_left_ms(asked) == 0);
    CHECK_FALSE(uvrdma_call_is_cancelled(asked));
    CHECK(uvrdma_call_reply(asked, "answer", 6) == 0);
    CHECK_SUCCESS(await(answered));
    CHECK(answered.data() == "answer");

    const Outcome failed = ask({.timeout = 1h});
    CHECK(uvrdma_call_time_left_ms(asked) > 3'000'000);
    check_refused(uvrdma_call_fail(asked, ENOENT, "positive"), "negative libuv code");
    CHECK(uvrdma_call_fail(asked, UV_ENOENT, "no such key") == 0);
    check_error(await(failed), std::errc::no_such_file_or_directory, {"no such key"});
}

TEST_CASE_FIXTURE(CCallsRig, "C: a handler's errno arrives unchanged, and a code that is no errno as EIO") {
    open();
    const auto fail_with = [this](int status) {
        const Outcome outcome = ask();
        CHECK(uvrdma_call_fail(asked, status, nullptr) == 0);
        return await(outcome);
    };
    const auto status_for = [this](int number) {
        asked_of_peer.clear();
        call();
        await_call_at_peer().fail(static_cast<std::errc>(number), "");
        return next();
    };
    std::vector<std::pair<int, int>> codes{{EBUSY, UV_EBUSY}, {EISDIR, UV_EISDIR}, {EROFS, UV_EROFS}};
#ifndef _WIN32
    codes.insert(codes.end(), {{EDQUOT, -EDQUOT}, {ESTALE, -ESTALE}});
#endif
    for (const auto& [number, status] : codes) {
        const std::error_code code(number, std::generic_category());
        const Error error = fail_with(status);
        CHECK(error.code() == code);
        CHECK(contains(error.message(), code.message()));
        CHECK(fail_with(-number).code() == code);
        CHECK(status_for(number) == status);
    }
    for (const int status : {UV_EOF, UV_EAI_ADDRFAMILY, UV_EAI_NONAME, UV_ECHARSET, UV_UNKNOWN}) {
        check_error(fail_with(status), std::errc::io_error);
    }
}

TEST_CASE_FIXTURE(CCallsRig, "C: a call gets its reply or its failure, within the limits") {
    auto limits = sized<uvrdma_call_limits_t>();
    limits.max_size = 4;
    open(&limits);
    CHECK(call() == 0);
    CHECK(await_call_at_peer().method() == 9);
    CHECK(await_call_at_peer().request().text() == "ping");
    await_call_at_peer().reply("pong");
    CHECK(next() == 0);
    CHECK(log.text == "pong");

    asked_of_peer.clear();
    call();
    await_call_at_peer().fail(std::errc::permission_denied, "not you");
    CHECK(next() == UV_EACCES);
    uvrdma_calls_call(log.endpoint, 9, "large", 5, nullptr, Log::on_reply, &log, nullptr);
    CHECK(next() == UV_EMSGSIZE);
}

TEST_CASE_FIXTURE(CCallsRig, "C: a call that is given up on settles only when the peer is done with it") {
    open();
    auto options = sized<uvrdma_call_options_t>();
    options.on_settled = Log::on_done;
    SUBCASE("by its timeout") {
        options.timeout_ms = 50;
        call(&options);
        CHECK(next() == UV_ETIMEDOUT);
    }
    SUBCASE("by its ticket") {
        uvrdma_ticket_t* ticket = nullptr;
        call(&options, &ticket);
        uvrdma_ticket_cancel(ticket);
        CHECK(next() == UV_ECANCELED);
    }
    await_call_at_peer();
    run_until([&] { return asked_of_peer.front().is_cancelled(); });
    CHECK(log.statuses.empty());
    asked_of_peer.clear();
    CHECK(next() == 0);
}

TEST_CASE_FIXTURE(CCallsRig, "C: the time that is left of a call can be passed on, even once it has run out") {
    open();
    const Outcome late = ask({.timeout = 100ms});
    CHECK(uvrdma_call_on_cancel(asked, Log::on_done, &log) == 0);
    CHECK(next() == UV_ETIMEDOUT);
    CHECK(uvrdma_call_is_cancelled(asked));
    poll_until([&] { return uvrdma_call_time_left_ms(asked) <= 0; });
    auto options = sized<uvrdma_call_options_t>();
    options.timeout_ms = uvrdma_call_time_left_ms(asked);
    call(&options);
    CHECK(next() == UV_ETIMEDOUT);
    CHECK(uvrdma_call_reply(asked, nullptr, 0) == 0);
    check_error(await(late), std::errc::timed_out);
}

TEST_CASE_FIXTURE(CCallsRig, "C: the news of a cancel does not come after the answer") {
    open();
    ask();
    peers_ticket.cancel();
    run_until([&] { return uvrdma_call_is_cancelled(asked) != 0; });
    uvrdma_call_on_cancel(asked, Log::on_done, &log);
    uvrdma_call_reply(asked, nullptr, 0);
    run_for(30ms);
    CHECK(log.statuses.empty());
}

TEST_CASE_FIXTURE(CCallsRig, "C: a close ends this side's calls first, and the peer's can still be answered") {
    open();
    const Outcome unanswered = ask();
    call();
    uvrdma_close(log.endpoint, Log::on_done, &log);
    CHECK(call() == UV_ENOTCONN);
    CHECK(next() == UV_ENOTCONN);
    CHECK(next() == 0);
    CHECK(await(unanswered));
    CHECK(uvrdma_call_is_cancelled(asked));
    CHECK(uvrdma_call_reply(asked, "late", 4) == 0);
}

TEST_CASE_FIXTURE(CCallsRig, "C: an endpoint with calls tells of its end, though it was asked before it had them") {
    const Calls client(be_called());
    uvrdma_on_close(log.endpoint, Log::on_done, &log);
    REQUIRE(uvrdma_calls_init(log.endpoint, nullptr) == 0);
    client.close();
    CHECK(next() == 0);
}
