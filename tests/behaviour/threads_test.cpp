#include "support/rig.hpp"

#include <future>
#include <map>
#include <thread>

using namespace test;

namespace {

/// Answers each message with it and `name`.
Callback<void(Endpoint)> answer_as(const char* name) {
    return [name](const Endpoint& peer) {
        peer.recv([peer, name](Buffer message) { peer.send(std::string(message.text()) + name); });
    };
}

} // namespace

TEST_CASE_FIXTURE(Rig, "two sessions on two threads share one port") {
    const Listener listener = server_session->listen(setting().host + ":0", answer_as("main"), server_options);
    std::promise<void> seated;
    int closing_status = -1;
    std::jthread worker([&, shared = listener] {
        uv_loop_t own{};
        uv_loop_init(&own);
        {
            Session session(&own, with_test_secret());
            session.share(shared, answer_as("worker"));
            seated.set_value();
            uv_run(&own, UV_RUN_DEFAULT); // until the listener and this share's endpoints have closed
        }
        uv_run(&own, UV_RUN_DEFAULT);
        closing_status = uv_loop_close(&own);
    });
    seated.get_future().wait();

    constexpr std::size_t count = 20;
    std::map<std::string, std::size_t> answers;
    std::size_t ends = 0;
    for (std::size_t index = 0; index < count; ++index) {
        client_session->connect(
            listener.address(),
            [&, index](const Error&, const Endpoint& server) {
                const std::size_t size = index * 10 * KiB;
                server.send(pattern(size, index));
                server.recv([&, server, size, index](Buffer reply) {
                    CHECK(is_pattern(reply.bytes().first(size), index));
                    ++answers[std::string(reply.text().substr(size))];
                    server.close();
                });
                server.on_close([&](const Error& error) {
                    CHECK_SUCCESS(error);
                    ++ends;
                });
            },
            client_options);
    }
    run_until([&] { return ends == count; });
    listener.close();
    worker.join();
    CHECK(answers == std::map<std::string, std::size_t>{{"main", count / 2}, {"worker", count / 2}});
    CHECK(closing_status == 0);
}

TEST_CASE_FIXTURE(Rig, "a share that closes leaves the port to the others, and a closed listener cannot be shared") {
    const Listener listener = listen();
    Session other(&loop, with_test_secret());
    const Listener share = other.share(listener, answer_as("other"));
    CHECK(share.address() == listener.address());
    share.close();
    for (int index = 0; index < 2; ++index) check_works(connect(listener));
    listener.close();
    check_error(thrown_by([&] { other.share(listener, answer_as("other")); }), Errc::closed);
}
