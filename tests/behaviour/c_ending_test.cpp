#include "support/c_rig.hpp"

using namespace test;

namespace {

struct EndingRig : CRig {
    static EndingRig& of(void* user) { return *static_cast<EndingRig*>(user); }
    static void destroy_session(int /*status*/, void* rig) {
        ++of(rig).destructions;
        uvrdma_session_destroy(std::exchange(of(rig).session, nullptr));
    }

    int destructions = 0;
};

} // namespace

TEST_CASE_FIXTURE(CRig, "C: the end is heard while delivery is stopped, and before the close's own callback") {
    const Side& client = be_called();
    Log order;
    const auto note_end = [](int status, void* user) { Log::of(user).text += status == 0 ? "end " : "error "; };
    CHECK(uvrdma_on_close(log.endpoint, note_end, &order) == 0);
    std::string expected = "end ";
    SUBCASE("the peer aborts") {
        expected = "error ";
        client.abort();
        run_until([&] { return !order.text.empty(); });
        CHECK_FALSE(uvrdma_is_open(log.endpoint));
    }
    SUBCASE("this side closes") {}
    uvrdma_close(log.endpoint, Log::on_done, &order);
    next(order);
    CHECK(order.text == expected);
}

TEST_CASE_FIXTURE(CRig, "C: a walk visits the endpoints oldest first, and may close them") {
    std::vector<uvrdma_endpoint_t*> expected;
    for (int count = 0; count < 3; ++count) {
        be_called();
        expected.push_back(log.endpoint);
    }
    std::vector<uvrdma_endpoint_t*> visited;
    const auto close = [](uvrdma_endpoint_t* endpoint, void* user) {
        static_cast<decltype(visited)*>(user)->push_back(endpoint);
        uvrdma_close(endpoint, nullptr, nullptr);
    };
    CHECK(uvrdma_session_walk(session, close, &visited) == 0);
    CHECK((visited == expected));
    for (const Side& client : connected) CHECK_SUCCESS(await(client.closed));
}

TEST_CASE_FIXTURE(EndingRig, "C: any callback may destroy the session, and is then the last") {
    be_called();
    const Side& client = be_called();
    uvrdma_endpoint_t* server = log.endpoint;
    uvrdma_on_close(server, destroy_session, this);
    SUBCASE("a message") {
        const auto on_message = [](uvrdma_endpoint_t*, int, const void*, size_t, void* rig) {
            destroy_session(0, rig);
        };
        uvrdma_recv_start(server, on_message, this);
        SUBCASE("that arrives") {
            client.send("one");
            client.send("two");
        }
        SUBCASE("that tells the end") {
            client.close();
        }
    }
    SUBCASE("an allocation") {
        const auto place = [](uvrdma_endpoint_t*, size_t, uv_buf_t*, void* rig) { destroy_session(0, rig); };
        const auto on_message = [](uvrdma_endpoint_t*, int, void*, size_t, void* rig) { destroy_session(0, rig); };
        uvrdma_recv_into_start(server, place, on_message, this);
        client.send("one");
    }
    SUBCASE("a completion") {
        for (int count = 0; count < 2; ++count) uvrdma_send(server, "x", 1, destroy_session, this);
    }
    SUBCASE("the end") {
        uvrdma_close(server, destroy_session, this);
    }
    SUBCASE("the endpoint's close") {
        uvrdma_on_close(server, nullptr, nullptr);
        uvrdma_close(server, destroy_session, this);
    }
    SUBCASE("the session's close") {
        uvrdma_on_close(server, nullptr, nullptr);
        uvrdma_session_close(session, destroy_session, this);
    }
    SUBCASE("a walk") {
        uvrdma_session_walk(
            session, [](uvrdma_endpoint_t*, void* rig) { destroy_session(0, rig); }, this);
    }
    SUBCASE("a timer") {
        for (int count = 0; count < 2; ++count) uvrdma_start_timer(session, 0, destroy_session, this, nullptr);
    }
    for (const Side& each : connected) await(each.closed);
    run_until([&] { return destructions > 0; });
    run_for(20ms);
    CHECK(destructions == 1);
}
