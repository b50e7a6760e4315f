// A name with several addresses, and failures whose cause lies on this side. lookups_test.cpp has the resolver.

#include "loop/descriptor.hpp"
#include "support/process.hpp"
#include "support/secret_rig.hpp"
#include "transport/choice.hpp"

#include <list>

using namespace test;

namespace {

/// A listener whose queue is full drops each new SYN, as a host that is down does.
class DeadAddress {
public:
    DeadAddress(int number, std::uint16_t port) {
        const auto address =
            detail::Address::numeric("127.0.0." + std::to_string(number), port).value_or(detail::Address());
        REQUIRE(bind(listener_.get(), address.get(), address.size()) == 0);
        REQUIRE(listen(listener_.get(), 0) == 0);
        REQUIRE(connect(filler_.get(), address.get(), address.size()) == 0);
    }

private:
    detail::Descriptor listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    detail::Descriptor filler_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
};

struct AddressesRig : SecretRig {
    /// The address of a name that stands for 127.0.0.N, with each N of `numbers`.
    static std::string pool_of(const std::vector<int>& numbers, std::uint16_t port) {
        std::string name;
        for (const int number : numbers) name += (name.empty() ? "" : "-") + std::to_string(number);
        return name + ".pool:" + std::to_string(port);
    }

    void kill(std::initializer_list<int> numbers, std::uint16_t port) {
        for (const int number : numbers) dead.emplace_back(number, port);
    }

    std::list<DeadAddress> dead;
};

/// Leaves the test's own network only a few ports to call from.
class FewPorts {
public:
    explicit FewPorts(const std::string& range) { shell("echo " + range + " >" + file_); }
    FewPorts(const FewPorts&) = delete;
    FewPorts& operator=(const FewPorts&) = delete;
    ~FewPorts() { shell("echo 32768 60999 >" + file_); }

private:
    std::string file_ = "/proc/sys/net/ipv4/ip_local_port_range";
};

} // namespace

TEST_CASE_FIXTURE(AddressesRig, "the one address that answers is reached, wherever it is among dead ones") {
    const std::uint16_t port = listen().port();
    kill({2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}, port);
    std::vector<int> numbers{2, 1, 3};
    SUBCASE("early") {}
    SUBCASE("behind one that refuses") {
        numbers = {2, 99, 1};
    }
    SUBCASE("behind so many that the usual pace would not get to it") {
        numbers = {2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 1};
        client_options.timeout = 3500ms;
    }
    const Pair pair = connect(pool_of(numbers, port));
    CHECK(pair.client.peer_address() == "127.0.0.1:" + std::to_string(port));
    check_works(pair);
}

TEST_CASE_FIXTURE(AddressesRig, "when no address works, the error has each one's cause") {
    kill({2, 3}, 7471);
    client_options.timeout = 1s;
    check_error(dial(pool_of({2, 99, 3}, 7471)).error, std::errc::timed_out,
                {"to 127.0.0.2: timed out after 1 s", "to 127.0.0.3: timed out after 1 s",
                 "to 127.0.0.99: connection refused"});
}

TEST_CASE_FIXTURE(AddressesRig,
                  "a listener that is slow to decide is asked once, although it has all of the addresses") {
    SUBCASE("with a secret") {}
    SUBCASE("without one") {
        give_secrets(std::nullopt, std::nullopt);
    }
    host = "";
    const Listener listener = listen();
    std::vector<Request> requests;
    listener.on_request([&](const Request& request) { requests.push_back(request); });
    std::optional<Error> result;
    client_session->connect(
        pool_of({2, 3, 4}, listener.port()), [&](const Error& error, const Endpoint&) { result = error; },
        client_options);
    run_until([&] { return !requests.empty(); });
    run_for(700ms);
    CHECK(requests.size() == 1);
    requests.front().reject();
    run_until([&] { return result.has_value(); });
    check_error(result.value_or(Error()), Errc::rejected);
    CHECK(requests.size() == 1);
}

TEST_CASE("the families of a name's addresses take turns, and only the first 64 addresses are tried") {
    const auto address_of = [](const std::string& host) {
        return detail::Address::numeric(host, 1).value_or(detail::Address());
    };
    std::vector peers{address_of("fd00::1"), address_of("fd00::2"), address_of("fd00::3")};
    for (int number = 1; number <= 100; ++number) peers.push_back(address_of("192.0.2." + std::to_string(number)));
    const std::vector<detail::Route> routes = detail::plan_routes(Transport::software, peers).routes;
    REQUIRE(routes.size() == 64);
    std::string order;
    for (const detail::Route& route : std::span(routes).first(7)) order += route.address.host() + " ";
    CHECK(order == "fd00::1 192.0.2.1 fd00::2 192.0.2.2 fd00::3 192.0.2.3 192.0.2.4 ");
}

TEST_CASE_FIXTURE(Rig, "a client that is given the very port that it calls is refused, and leaves that port free") {
    for (const std::string address : {"127.0.0.1:20000", "[::1]:20000", "0.0.0.0:20000"}) {
        const FewPorts only_that("20000 20000");
        check_error(dial(address).error, std::errc::connection_refused, {"nobody listens"});
        server_session
            ->listen(
                address, [](const Endpoint&) {}, server_options)
            .close();
    }
}

TEST_CASE_FIXTURE(Rig, "a host that has no port left to call from says so") {
    const Listener listener = listen();
    const FewPorts only_one("20002 20002");
    connect(listener);
    check_error(dial(listener.address()).error, std::errc::address_not_available, {"this host has no free port"});
}

TEST_CASE_FIXTURE(Rig, "a timeout that this program's own pause has caused says so") {
    const Listener listener = listen();
    listener.on_request([](const Request&) { uv_sleep(1500); });
    client_options.timeout = 1s;
    check_error(dial(listener.address()).error, std::errc::timed_out, {"kept its own loop from running"});
}
