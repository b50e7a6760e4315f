#include "loop/random_bytes.hpp"
#include "support/rig.hpp"
#include "transport/shm/local_socket.hpp"

#include <poll.h>

using namespace uvrdma::detail;

TEST_CASE("a Unix socket tells of a hang-up in one way, whether that came before its send or after it") {
    for (const bool is_accepted : {false, true}) {
        for (const bool is_before_send : {false, true}) {
            CAPTURE(is_accepted);
            CAPTURE(is_before_send);
            std::array<std::byte, 16> id{};
            fill_with_random(id);
            std::optional<shm::LocalSocket> server = shm::LocalSocket::listen(id);
            shm::LocalSocket client = shm::LocalSocket::connect(id);
            if (is_accepted) server = server->accept();
            REQUIRE(server);

            if (is_before_send) server.reset();
            CHECK_NOTHROW(client.send(id));
            server.reset();

            pollfd watched{client.descriptor(), POLLIN, 0};
            CHECK(poll(&watched, 1, 0) == 1);
            const std::optional<shm::LocalSocket::Packet> packet = client.receive_with_file();
            CHECK((packet && packet->bytes.empty()));
        }
    }
}
