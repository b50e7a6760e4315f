// A lookup that gets no answer holds nothing up, and one that fails for a local cause says so.

#include "connecting/thread_ban.hpp"
#include "support/descriptor_hog.hpp"
#include "support/own_process.hpp"
#include "support/rig.hpp"

#include <dlfcn.h>
#include <netdb.h>

#include <atomic>
#include <sstream>

using namespace test;

namespace {

/// While it exists, a name that ends in ".test" gets no answer until `answer_all`. Then it stands for 127.0.0.1.
struct SlowNames {
    static inline std::atomic<bool> are_held;
    static inline std::atomic<bool> holds_new_ones;
    static inline std::atomic<int> asked;
    static inline std::atomic<int> running;

    SlowNames() {
        asked = 0;
        are_held = true;
        holds_new_ones = true;
    }
    SlowNames(const SlowNames&) = delete;
    SlowNames& operator=(const SlowNames&) = delete;
    ~SlowNames() {
        answer_all();
        while (running > 0) uv_sleep(1);
    }

    static void answer_all() {
        are_held = false;
        are_held.notify_all();
    }

    static void wait_for_answer() {
        const bool is_held = holds_new_ones;
        ++asked;
        ++running;
        if (is_held) are_held.wait(true);
        --running;
    }
};

/// What the resolver does for the name "faulty.invalid".
struct ResolverFault {
    int status;
    int errno_left;
};
ResolverFault resolver_fault;

/// The name "3-1.pool" stands for 127.0.0.3 and 127.0.0.1.
int look_up_pool(std::string_view name, decltype(&getaddrinfo) look_up, const addrinfo* hints, addrinfo** found) {
    std::istringstream numbers{std::string(name.substr(0, name.find('.')))};
    for (std::string number; std::getline(numbers, number, '-'); found = &(*found)->ai_next) {
        if (const int status = look_up(("127.0.0." + number).c_str(), nullptr, hints, found)) return status;
    }
    return 0;
}

struct LookupRig : Rig {
    LookupRig() { client_options.timeout = 120s; }

    std::string address_of(const std::string& name) const { return name + ":" + std::to_string(listener.port()); }

    Attempt start_connect(const std::string& address, const Outcome& outcome) {
        return client_session->connect(
            address, [done = outcome.completion()](const Error& error, const Endpoint&) mutable { done(error); },
            client_options);
    }

    /// Starts a connect to each of `count` slow names.
    std::vector<Outcome> start_slow_connects(int count) {
        std::vector<Outcome> outcomes;
        for (int index = 0; index < count; ++index) {
            start_connect(address_of("host" + std::to_string(index) + ".test"), outcomes.emplace_back());
        }
        poll_until([&] { return SlowNames::running == count; });
        return outcomes;
    }

    void let_connects_time_out(int count) {
        const auto usual_timeout = std::exchange(client_options.timeout, 1ms);
        for (const Outcome& outcome : start_slow_connects(count)) {
            check_error(await(outcome), std::errc::timed_out, {"name lookup"});
        }
        client_options.timeout = usual_timeout;
    }

    /// The most threads that one name may have been given so far.
    int allowed_queries() const { return 1 + static_cast<int>((std::chrono::steady_clock::now() - began) / 250ms); }

    std::chrono::steady_clock::time_point began = std::chrono::steady_clock::now();
    Listener listener = listen();
    SlowNames slow_names;
};

} // namespace

// This takes the place of the C library's function in the whole program.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): its names are reserved
extern "C" int getaddrinfo(const char* host, const char* service, const addrinfo* hints, addrinfo** found) {
    static const auto original = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
    const std::string_view name = host ? host : "";
    if (name == "faulty.invalid") {
        errno = resolver_fault.errno_left;
        return resolver_fault.status;
    }
    if (name.ends_with(".pool")) return look_up_pool(name, original, hints, found);
    if (!name.ends_with(".test")) return original(host, service, hints, found);
    SlowNames::wait_for_answer();
    return original("127.0.0.1", service, hints, found);
}

TEST_CASE_FIXTURE(LookupRig, "lookups that have timed out hold up no other lookup and no close") {
    let_connects_time_out(100);
    check_works(connect(address_of("localhost")));
    const Outcome closed;
    client_session->close([done = closed.completion()]() mutable { done({}); });
    await(closed);
    CHECK(SlowNames::running == 100);
}

TEST_CASE_FIXTURE(LookupRig, "lookups that have timed out do not hold up the exit") {
    if (!in_own_process({""}, {"timeout", "60"})) return;
    let_connects_time_out(20);
    std::exit(SlowNames::running == 20 ? 0 : 1);
}

TEST_CASE_FIXTURE(LookupRig, "slow lookups hold up no quick one, and succeed once they are answered") {
    const std::vector<Outcome> slow = start_slow_connects(100);
    check_works(connect(address_of("localhost")));
    SlowNames::answer_all();
    for (const Outcome& outcome : slow) CHECK_SUCCESS(await(outcome));
}

TEST_CASE_FIXTURE(LookupRig, "a name is asked for again although an earlier lookup of it is never answered") {
    let_connects_time_out(1);
    SUBCASE("at once") {}
    SUBCASE("later") {
        run_for(300ms);
    }
    SlowNames::holds_new_ones = false;
    check_works(connect(address_of("host0.test")));
    CHECK(SlowNames::running == 1);
}

TEST_CASE_FIXTURE(LookupRig, "a client that redials a silent name piles up no threads") {
    for (int count = 0; count < 5000; ++count) {
        const Outcome outcome;
        start_connect(address_of("silent.test"), outcome).cancel();
        REQUIRE(await(outcome) == std::errc::operation_canceled);
    }
    poll_until([] { return SlowNames::running > 0; });
    CHECK(SlowNames::asked <= allowed_queries());
}

TEST_CASE_FIXTURE(LookupRig, "connects to one name share its lookup, and each keeps its port and its own fate") {
    const Outcome cancelled;
    const Attempt first = start_connect(address_of("shared.test"), cancelled);
    const std::vector<Outcome> to_listener(100);
    const std::vector<Outcome> to_nobody(100);
    for (const Outcome& outcome : to_listener) start_connect(address_of("shared.test"), outcome);
    for (const Outcome& outcome : to_nobody) start_connect("shared.test:1", outcome);
    first.cancel();
    SlowNames::answer_all();
    check_error(await(cancelled), std::errc::operation_canceled);
    for (const Outcome& outcome : to_listener) CHECK_SUCCESS(await(outcome));
    for (const Outcome& outcome : to_nobody) check_error(await(outcome), std::errc::connection_refused);
    CHECK(SlowNames::asked <= allowed_queries());
}

TEST_CASE_FIXTURE(LookupRig, "a lookup that shares a slow one succeeds although no further thread can start") {
    const Outcome first = start_slow_connects(1).front();
    const Outcome second;
    const ThreadBan ban;
    start_connect(address_of("host0.test"), second);
    const bool has_shared = allowed_queries() == 1; // on a busy machine, the first may be too old by now
    run_for(300ms);
    SlowNames::answer_all();
    CHECK_SUCCESS(await(first));
    const Error error = await(second);
    CHECK_MESSAGE((!error || (!has_shared && error == std::errc::resource_unavailable_try_again)), error);
}

TEST_CASE_FIXTURE(LookupRig, "past the limit of unanswered lookups, a name is refused until they end") {
    if (!in_own_process()) return; // its threads would outlast the test
    let_connects_time_out(4096);
    check_error(dial(address_of("localhost")).error, std::errc::resource_unavailable_try_again, {"4096 name lookups"});
    check_works(connect(listener));
    SlowNames::answer_all();
    poll_until([] { return status_of("Threads") < 100; });
    check_works(connect(address_of("localhost")));
}

TEST_CASE("a lookup without descriptors says so, and works once there are some") {
    const auto variant = in_own_process({"as the first lookup", "after another"});
    if (!variant) return;
    LookupRig rig;
    const std::string address = rig.address_of("localhost");
    const auto listen_at = [&](const char* name) {
        return thrown_by([&] { rig.server_session->listen(name, [](const Endpoint&) {}); });
    };
    // UBSan needs descriptors when it first checks a virtual call, so the failures are rehearsed.
    resolver_fault = {EAI_NONAME, EMFILE};
    check_error(rig.dial("faulty.invalid:1").error, std::errc::too_many_files_open);
    check_error(listen_at("faulty.invalid:0"), std::errc::too_many_files_open);
    if (*variant == "after another") rig.connect(address);
    resolver_fault = {EAI_NONAME, 0};
    rig.poll_until([] { return status_of("Threads") == 1; });

    std::optional<DescriptorHog> hog(std::in_place);
    const Error of_connect = rig.dial(address).error;
    const Error of_listen = listen_at("localhost:0");
    const Error with_errno_lost = rig.dial("faulty.invalid:1").error;
    hog.reset();
    for (const Error& error : {of_connect, of_listen, with_errno_lost}) {
        check_error(error, std::errc::too_many_files_open, {"this process cannot look up", "ulimit -n"});
    }
    rig.check_works(rig.connect(address));
}

TEST_CASE_FIXTURE(Rig, "a host is called unknown only if the resolver had the means to look") {
    const auto error_for = [&](ResolverFault fault) {
        resolver_fault = fault;
        return dial("faulty.invalid:1").error;
    };
    const std::string local = "this process cannot look up \"faulty.invalid\"";
    check_error(error_for({EAI_MEMORY, 0}), std::errc::not_enough_memory, {local});
    check_error(error_for({EAI_NONAME, ENOMEM}), std::errc::not_enough_memory, {local});
    check_error(error_for({EAI_AGAIN, ENOBUFS}), std::errc::no_buffer_space, {local});
    check_error(error_for({EAI_SYSTEM, ENFILE}), std::errc::too_many_files_open_in_system, {local});
    check_error(error_for({EAI_SYSTEM, EACCES}), std::errc::io_error, {local, "permission denied"});
    check_error(error_for({EAI_SYSTEM, 0}), std::errc::io_error, {local});
    check_error(error_for({EAI_NONAME, ENOENT}), Errc::unknown_host);
    check_error(error_for({EAI_AGAIN, EAGAIN}), Errc::unknown_host, {"temporary failure"});
}
