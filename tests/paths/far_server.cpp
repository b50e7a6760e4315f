// The server on the other host.
//
//   far_server ADDRESS [secret] [busy] [shares | tenants | keys | plain | software | verbs]
//
// It greets each client with the key to one word of its session, that session's name, and the last number that any
// client has sent there. It prints a line for each request, endpoint and line of its log.

#include <uvrdma/uvrdma.hpp>

#include <future>
#include <iostream>
#include <set>
#include <thread>

using namespace uvrdma;

namespace {

void say(const std::string& line) {
    std::cout << line + "\n" << std::flush;
}

/// One session, with its own loop.
struct Worker {
    Worker(std::string its_name, const SessionOptions& options) : name(std::move(its_name)) {
        uv_loop_init(&loop);
        session.emplace(&loop, options);
        session->on_log([](std::string_view line) { say("log: " + std::string(line)); });
        region = session->expose(std::span(&word, 1), Access::read_write);
    }

    Callback<void(Endpoint)> server() {
        return [this](const Endpoint& client) {
            say("endpoint: " + name + " " + client.peer_address() + " " + to_string(client.transport()) + " " +
                client.private_data());
            client.on_close([](const Error& /*error*/) {});
            client.recv([this](Buffer message) { last_number = message.text(); });
            client.send(region.key(client).to_bytes());
            client.send(name + " " + last_number);
        };
    }

    std::string name;
    uv_loop_t loop{};
    std::optional<Session> session;
    std::uint64_t word = 0;
    Region region;
    std::string last_number = "0";
};

/// Returns a share that runs on a thread of its own.
Listener start_share(const Listener& listener, const SessionOptions& options, bool is_handed_only) {
    std::promise<Listener> made;
    std::future<Listener> share = made.get_future();
    std::thread([&listener, &options, is_handed_only, made = std::move(made)]() mutable {
        Worker worker("share", options);
        made.set_value(worker.session->share(listener, worker.server(), {.handed_only = is_handed_only}));
        uv_run(&worker.loop, UV_RUN_DEFAULT);
    }).detach();
    return share.get();
}

} // namespace

int main(int argc, char** argv) {
    const std::set<std::string_view> words(argv + 2, argv + argc);
    SessionOptions session_options{.keep_alive_timeout = std::chrono::seconds(4)};
    if (words.contains("secret")) session_options.secret = "sixteen bytes...";
    Options options;
    if (words.contains("plain")) options.protocol = Protocol::plain;
    if (words.contains("software")) options.transport = Transport::software;
    if (words.contains("verbs")) options.transport = Transport::verbs;

    Worker first("first", session_options);
    const Listener listener = first.session->listen(argv[1], first.server(), options);
    Listener share;
    if (words.contains("shares") || words.contains("tenants")) {
        share = start_share(listener, session_options, words.contains("tenants"));
    }
    listener.on_request([&](const Request& request) {
        say("request: " + request.peer_address());
        if (request.private_data() == "tenant") {
            request.hand_to(share);
        } else if (words.contains("keys")) {
            const auto key = first.region.key(request).to_bytes();
            request.accept({reinterpret_cast<const char*>(key.data()), key.size()});
        } else {
            request.accept();
        }
    });
    uv_check_t after_each_turn{};
    uv_check_init(&first.loop, &after_each_turn);
    if (words.contains("busy")) uv_check_start(&after_each_turn, [](uv_check_t* /*handle*/) { uv_sleep(500); });
    say("listening");
    return uv_run(&first.loop, UV_RUN_DEFAULT);
}
