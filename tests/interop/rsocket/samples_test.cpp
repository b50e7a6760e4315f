// The two programs of sample_app/rsocket.

#include "rig.hpp"

#include <csignal>

using namespace test;

TEST_SUITE_BEGIN("samples");

TEST_CASE_FIXTURE(StreamRig, "rsocket_cat gets its input back from rsocket_echo") {
    Child echo(echo_command());
    check_cat_is_echoed(host + ":" + await_echo_port(echo));
    CHECK(await_line(echo, " left: ") == "done");
    CHECK(echo.line_after(" connected over ") == to_string(setting().server));
    echo.signal(SIGINT);
    CHECK(await(echo) == 0);
}

TEST_CASE_FIXTURE(StreamRig, "rsocket_cat fails if the server leaves in the middle of its stream") {
    std::vector<std::string> command = on_transport(setting().client, cat_path, {listen_for_streams().address()});
    command.insert(command.begin(), {"sh", "-c", R"(exec "$@" </dev/null)", "sh"});
    Child cat(command);
    const StreamPointer server = accept_stream();
    check_error(read_to_end(server).error, Errc::end_of_stream);
    server->write("the first half\n");
    await_line(cat, "the first half");
    server->abort();
    CHECK(await(cat) == 1);
}

TEST_SUITE_END();
