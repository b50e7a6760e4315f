#pragma once

#include "support/child.hpp"
#include "support/data.hpp"

#include <doctest/doctest.h>
#include <uvrdma/uvrdma.hpp>

#include <deque>
#include <functional>
#include <ostream>

namespace test {

using namespace uvrdma;
using namespace std::chrono_literals;

/// Where the suite runs, from the environment:
///   TEST_SERVER, TEST_CLIENT  software (the default) or verbs
///   TEST_HOST, TEST_HOST6     the addresses to use; loopback by default
///   TEST_CRC                  if set, software asks for CRCs
///   TEST_SHARED_MEMORY        if set, software is left to the automatic choice, and so shares memory
///   TEST_SECRET               if set, the secret of every session that can have one
///   TEST_NO_ATOMICS           if set, rxe is under an adapter profile that has no atomics
///   TEST_CROWD                if set, so many connections on verbs are open that the tests' own get the smallest
///   queues
struct Setting {
    Transport server;
    Transport client;
    std::string host;
    std::string host6;
    std::optional<bool> crc;
    bool lacks_atomics;
    bool shares_memory;
    std::optional<std::string> secret;
    bool has_crowd;

    /// What a program asks for in order to get `transport`.
    Transport request_for(Transport transport) const { return shares_memory ? Transport::automatic : transport; }
    /// Emulated devices get less work.
    std::size_t scaled(std::size_t on_software, std::size_t in_lab) const { return is_lab() ? in_lab : on_software; }
    bool is_lab() const { return server == Transport::verbs || client == Transport::verbs; }
    bool is_on_tcp() const { return !is_lab() && !shares_memory; }
    /// One side is an iWARP adapter, and the other is forced to software.
    bool is_mixed() const { return server != client; }
    /// Of the lab's devices, only rxe has atomics and multicast.
    bool is_roce() const { return is_lab() && host == "192.0.2.1"; }
    bool has_atomics() const { return !is_lab() || (is_roce() && !lacks_atomics); }
};

const Setting& setting();

/// `options` for a session that a test makes itself. Unless they have a secret, they get that of TEST_SECRET.
SessionOptions with_test_secret(SessionOptions options = {});

/// Checks that an endpoint of a session with a secret is encrypted exactly if it is on TCP.
void check_encryption(const Endpoint& endpoint);

/// What an operation's callback was told, and how often.
class Outcome {
public:
    Completion completion() const;
    Callback<void(const Error&, Buffer)> read_completion() const;

    int calls() const { return state_->calls; }
    const Error& error() const { return state_->error; }
    const std::string& data() const { return state_->data; }

private:
    struct State {
        int calls = 0;
        Error error;
        std::string data;
    };
    std::shared_ptr<State> state_ = std::make_shared<State>();
};

/// An endpoint, and what has happened to it.
struct Side : Endpoint {
    explicit Side(const Endpoint& endpoint);
    /// Starts receiving into `messages`.
    void collect();

    std::vector<std::string> messages;
    Outcome closed;
};

struct Pair {
    Side& server;
    Side& client;
};

/// The result of a `connect`.
struct Dialled {
    Error error;
    Endpoint endpoint;
};

/// A loop with a session for each side. Every test ends with `uv_loop_close`, which must succeed.
class Rig {
public:
    explicit Rig(const SessionOptions& options = {});
    Rig(const Rig&) = delete;
    Rig& operator=(const Rig&) = delete;
    ~Rig();

    /// Whether `done` became true in time. It is asked at each turn of the loop.
    bool run_within(const std::function<bool()>& done, std::chrono::milliseconds time);
    /// Fails the test if `done` is not true in time.
    void run_until(const std::function<bool()>& done, std::chrono::seconds patience = 60s);
    /// The same for what does not wake the loop, such as another process.
    void poll_until(const std::function<bool()>& done, std::chrono::seconds patience = 60s);
    /// For showing that something does not happen.
    void run_for(std::chrono::milliseconds time);
    const Error& await(const Outcome& outcome);
    void await_messages(const Side& side, std::size_t count);
    /// The child's exit status.
    int await(Child& child, std::chrono::seconds patience = 60s);
    /// What follows `prefix` on a line that the child must write.
    std::string await_line(Child& child, const std::string& prefix);

    /// For what a secret rules out. Under TEST_SECRET, it replaces both sessions by ones that have no secret.
    void drop_secret();
    /// The same for the client alone.
    void drop_clients_secret();

    /// A listener on a free port, whose endpoints go to `accepted`.
    Listener listen();
    Dialled dial(const std::string& address);
    Pair connect(const std::string& address);
    Pair connect(const Listener& listener) { return connect(listener.address()); }
    Pair connect() { return connect(listen()); }
    /// Calls `drop_secret` first.
    Pair connect_plain();
    /// Checks that a message still goes each way.
    void check_works(const Pair& pair);

    uv_loop_t loop{};
    std::string host = setting().host;
    std::unique_ptr<Session> server_session;
    std::unique_ptr<Session> client_session;
    Options server_options;
    Options client_options;
    std::deque<Side> accepted;
    std::deque<Side> connected;

private:
    SessionOptions session_options_;
    bool server_has_test_secret_ = setting().secret.has_value();
    bool client_has_test_secret_ = setting().secret.has_value();
};

/// A command that runs `program` of this build, on `transport`.
std::vector<std::string> on_transport(Transport transport, const std::string& program,
                                      const std::vector<std::string>& arguments);

/// The Error that `call` throws, or none.
Error thrown_by(const std::function<void()>& call);

/// Checks an error's cause, and that its message has each of `parts`.
template <class Cause>
void check_error(const Error& error, Cause cause, std::initializer_list<std::string> parts = {}) {
    CHECK_MESSAGE((error == cause), error);
    for (const std::string& part : parts) CHECK_MESSAGE(contains(error.message(), part), error, " lacks ", part);
}

} // namespace test

#define CHECK_SUCCESS(expression) CHECK_EQ(uvrdma::Error(expression).message(), "")
