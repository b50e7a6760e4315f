// Strangers who begin a handshake and never go on. The server is a process of its own, with the default limits.

#include "devices/lab.hpp"
#include "strangers/bare_link.hpp"
#include "support/process.hpp"
#include "support/raw_peer.hpp"

#include <list>

using namespace test;

namespace {

struct StallingRig : SecretRig {
    void start_server(bool has_secret) {
        allow_most_descriptors();
        give_secrets(std::nullopt, has_secret ? std::optional(the_secret) : std::nullopt);
        std::vector<std::string> command = on_transport(setting().server, "tests/peer", {"serve", host + ":0", "echo"});
        if (has_secret) command.insert(command.begin() + 1, "TEST_SECRET=" + the_secret);
        if (setting().is_lab()) { // this process stays root, since its crowd locks more
            const std::vector<std::string> limited = as_ordinary_user(8 * MiB);
            command.insert(command.begin(), limited.begin(), limited.end());
        }
        address = await_line(server.emplace(command), "listening on ");
    }

    /// The first request of a client that has the secret, as anyone on the path could have copied it.
    std::string overhear_first_request() {
        const BarePort trap(*server_session, host);
        const Attempt attempt = client_session->connect(
            trap.address(), [](const Error&, const Endpoint&) {}, client_options);
        run_until([&] { return !trap.clients.empty(); });
        trap.clients.front()->reject(bytes_of("no"));
        attempt.cancel();
        return detail::as_string(trap.clients.front()->private_data());
    }

    /// Each sends `request`, and does nothing after the answer. They come in waves that the kernel's queues can hold.
    void send_crowd(const std::string& request) {
        constexpr std::size_t wave_size = 128;
        while (crowd.size() < crowd_size) {
            for (std::size_t count = 0; count < wave_size; ++count) {
                crowd.emplace_back(*server_session, address, request);
            }
            const auto wave = std::prev(crowd.end(), wave_size);
            run_until([&] { return std::all_of(wave, crowd.end(), std::mem_fn(&BareLink::is_answered)); }, 300s);
            for (auto link = wave; link != crowd.end(); ++link) {
                REQUIRE((link->acceptance || link->rejection));
                if (link->rejection) link->hang_up();
            }
        }
    }

    /// It has the default timeout, and tries once.
    void check_good_client_gets_in() {
        const auto began = std::chrono::steady_clock::now();
        const Dialled dialled = dial(address);
        MESSAGE("the good client waited ", (std::chrono::steady_clock::now() - began) / 1ms, " ms");
        REQUIRE_MESSAGE(!dialled.error, dialled.error);
        Side& client = connected.emplace_back(dialled.endpoint);
        client.collect();
        client.send("let in");
        await_messages(client, 1);
    }

    const std::size_t crowd_size = 4 * Options().max_handshakes;
    std::optional<Child> server;
    std::string address;
    std::list<BareLink> crowd;
};

} // namespace

TEST_CASE_FIXTURE(StallingRig, "strangers who stall after a replayed first request keep no good client out") {
    start_server(true);
    send_crowd(overhear_first_request());
    CHECK(std::ranges::count_if(crowd, &BareLink::is_accepted) >= 100);
    check_good_client_gets_in();
}

TEST_CASE_FIXTURE(StallingRig,
                  "strangers who stall after a listener without a secret has accepted them do not either") {
    start_server(false);
    send_crowd(hello());
    CHECK(std::ranges::count_if(crowd, &BareLink::is_accepted) >= 100);
    check_good_client_gets_in();
}

TEST_CASE_FIXTURE(StallingRig, "strangers who say nothing on TCP do not either" * doctest::test_suite("tcp")) {
    SUBCASE("with a secret") {
        start_server(true);
    }
    SUBCASE("without one") {
        start_server(false);
    }
    const auto port = detail::parse_address(address).port;
    std::list<RawPeer> silent;
    while (silent.size() < crowd_size) silent.emplace_back(*this, port);
    check_good_client_gets_in();
}

TEST_CASE_FIXTURE(ImpostorRig, "a client that comes right behind a crowd waits until one of them has stalled") {
    std::string request = hello();
    SUBCASE("for a place") {
        give_secrets(std::nullopt, std::nullopt);
        server_options.max_handshakes = 4;
    }
    SUBCASE("for a place to prove the secret in") {
        lure(*client_session);
        request = overhear();
        server_options.max_handshakes = 4;
    }
    SUBCASE("for memory") {
        give_secrets(std::nullopt, std::nullopt);
        server_session = std::make_unique<Session>(&loop, SessionOptions{.receive_budget = 4 * (32 * KiB)});
    }
    const Listener listener = listen();
    std::list<BareLink> crowd;
    while (crowd.size() < 16) crowd.emplace_back(stranger, listener.address(), request);
    run_until([&] { return std::ranges::count_if(crowd, &BareLink::is_accepted) >= 4; });
    check_works(connect(listener));
    CHECK(server_session->counters().connections_failed > 0);
}

TEST_CASE_FIXTURE(SecretRig, "a client that waits for memory is refused once no handshake can give any up") {
    give_secrets(std::nullopt, std::nullopt);
    server_session = std::make_unique<Session>(&loop, SessionOptions{.receive_budget = 32 * KiB});
    const Listener listener = listen();
    listener.on_request([](const Request& request) {
        request.accept();
        request.reject("only the first answer counts");
    });
    std::vector<Error> results;
    for (int count = 0; count < 3; ++count) {
        client_session->connect(
            listener.address(), [&](const Error& error, const Endpoint&) { results.push_back(error); }, client_options);
    }
    run_until([&] { return results.size() == 3; });
    CHECK(std::erase_if(results, [](const Error& error) { return !error; }) == 1);
    for (const Error& error : results) check_error(error, Errc::rejected, {"receive_budget"});
}
