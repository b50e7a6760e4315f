// Only a handshake that has stalled gives way, and a pause of the listener's own loop is no stall.

#include "endpoint/internals.hpp"
#include "session/session_core.hpp"
#include "support/secret_rig.hpp"

using namespace test;

TEST_CASE_FIXTURE(SecretRig, "no client that answers at once is cut off for a pause of the listener's loop") {
    constexpr std::size_t places = 8;
    constexpr std::size_t clients = 8 * places;
    SUBCASE("with a secret") {}
    SUBCASE("without one") {
        give_secrets(std::nullopt, std::nullopt);
    }
    SUBCASE("during moves") {
        server_options.transport = client_options.transport = Transport::automatic;
    }
    server_options.max_handshakes = places;
    server_options.timeout = 1s;
    client_options.timeout = 60s;
    const Listener listener = listen();
    std::size_t requests = 0;
    listener.on_request([&](const Request& request) {
        request.accept();
        if (++requests == places) uv_sleep(1200);
    });
    std::vector<Error> results;
    for (std::size_t count = 0; count < clients; ++count) {
        client_session->connect(
            listener.address(), [&](const Error& error, const Endpoint&) { results.push_back(error); }, client_options);
    }
    run_until([&] { return results.size() == clients && accepted.size() + log.size() >= clients; });
    for (const Error& error : results) CHECK_SUCCESS(error);
    CHECK(accepted.size() == clients);
}

TEST_CASE_FIXTURE(Rig, "the handshake that gives way is the one whose last step is the oldest") {
    using detail::WaitingRoom;
    struct Guest final : WaitingRoom::Guest {
        void on_sent_away(WaitingRoom::Cause /*cause*/) noexcept override { is_sent_away = true; }
        bool has_news() const override { return waits_for_us; }
        bool is_sent_away = false;
        bool waits_for_us = false;
    };
    WaitingRoom room(*detail::Internals::core(*server_session).loop(), 60s);
    Guest first_to_come;
    Guest second_to_come;
    room.enter(first_to_come);
    room.enter(second_to_come);
    first_to_come.note_step();
    REQUIRE(room.first() == &second_to_come);
    CHECK_FALSE(room.send_away_if_stalled(second_to_come));

    second_to_come.waits_for_us = true;
    poll_until([&] { return first_to_come.is_sent_away || room.send_away_if_stalled(first_to_come); });
    CHECK_FALSE(room.send_away_if_stalled(second_to_come));
    second_to_come.waits_for_us = false;
    CHECK(room.send_away_if_stalled(second_to_come));
    CHECK(second_to_come.is_sent_away);
    CHECK(room.size() == 0);
}
