#pragma once

#include "support/rig.hpp"

#include <uvrdma/calls.hpp>

namespace test {

/// A rig with calls on one connection. Its server keeps each call in `asked`, for the test to answer.
struct CallsRig : Rig {
    void open(const CallLimits& servers_limits = {}, const CallLimits& clients_limits = {}) {
        const Pair pair = connect();
        server = Calls(pair.server, servers_limits);
        client = Calls(pair.client, clients_limits);
        server.serve([this](const Call& call) { asked.push_back(call); });
    }

    Outcome call(Payload request, CallOptions options = {}) {
        const Outcome outcome;
        ticket = client.call(7, std::move(request), outcome.read_completion(), std::move(options));
        return outcome;
    }

    const Call& await_call(std::size_t index) {
        run_until([&] { return asked.size() > index; });
        return asked[index];
    }

    /// Checks that a call still gets its own reply. The server echoes from here on.
    void check_calls_work() {
        server.serve([](const Call& call) { call.reply(std::move(call.request())); });
        const Outcome echo = call("still there");
        CHECK_SUCCESS(await(echo));
        CHECK(echo.data() == "still there");
    }

    Calls server;
    Calls client;
    Ticket ticket; ///< Of the latest call.
    std::deque<Call> asked;
};

} // namespace test
