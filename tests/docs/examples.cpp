// The code that the manual shows, where no sample has it.

#include <uvrdma/coro_calls.hpp>
#include <uvrdma/uvrdma.hpp>

#include <csignal>
#include <iostream>
#include <map>
#include <thread>

using namespace std::chrono_literals;

void echo_server() {
    uvrdma::Session session(uv_default_loop());
    session.listen(":7471", [](const uvrdma::Endpoint& peer) {
        peer.recv([peer](uvrdma::Buffer message) {
            peer.pause(); // until the reply is out, so that a slow client cannot fill the queue
            peer.send(std::move(message), [peer](const uvrdma::Error&) { peer.resume(); });
        });
    });
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

void echo_client(uvrdma::Session& session) {
    session.connect("storage-1:7471", [](const uvrdma::Error& error, const uvrdma::Endpoint& server) {
        if (error) {
            std::cerr << error.message() << '\n';
            return;
        }
        server.send("hello");
        server.recv([server](uvrdma::Buffer reply) {
            std::cout << reply.text() << '\n';
            server.close();
        });
    });
}

void choose_clients(const uvrdma::Listener& listener) {
    listener.on_request([](const uvrdma::Request& request) {
        if (request.private_data() == "v2") {
            request.accept();
        } else {
            request.reject("speak v2");
        }
    });
}

void use_memory(const uvrdma::Endpoint& owner, const uvrdma::Buffer& message) {
    const auto key = uvrdma::RemoteKey::from_bytes(message);
    owner.write_and_notify(key.slice(128, 6), "record", "look at 128");
}

void take_ticket(const uvrdma::Endpoint& owner, const uvrdma::RemoteKey& key) {
    owner.fetch_add(key.slice(0, 8), 1, [](const uvrdma::Error& error, std::uint64_t ticket) {
        if (!error) std::cout << "ticket " << ticket << '\n';
    });
}

void use_stream(const uvrdma::Endpoint& peer) {
    const uvrdma::Stream stream(peer);
    stream.write("GET /\n");
    stream.shutdown();
    stream.read_start([stream](const uvrdma::Error& error, uvrdma::Buffer bytes) {
        if (error) {
            if (error != uvrdma::Errc::end_of_stream) std::cerr << error << '\n';
            stream.close();
            return;
        }
        std::cout << bytes.text();
    });
}

void use_group(uvrdma::Session& session) {
    const uvrdma::Group group = session.join("239.1.2.3:7471");
    group.recv([](uvrdma::Buffer message, const std::string& sender) {
        std::cout << sender << ": " << message.text() << '\n';
    });
    group.send("hello, all");
}

void use_plain(uvrdma::Session& session, void (*on_connect)(const uvrdma::Error&, uvrdma::Endpoint)) {
    const uvrdma::Options options{.protocol = uvrdma::Protocol::plain, .receive_size = 64};
    session.connect("legacy-1:7174", on_connect, options);
}

void send_with_header(const uvrdma::Endpoint& peer, const std::string& header, const std::vector<std::byte>& body,
                      void (*on_sent)(const uvrdma::Error&)) {
    peer.send(uvrdma::gather(header, uvrdma::borrow(body)), on_sent);
}

void receive_in_place(const uvrdma::Endpoint& peer, uvrdma::Buffer& arena) {
    const auto place = [&arena](std::size_t /*size*/) { return arena.bytes(); };
    peer.recv_into(place, [](const uvrdma::Error& error, std::span<std::byte> message) {
        if (!error) std::cout << message.size() << " bytes are in the arena\n";
    });
}

void move_pages(const uvrdma::Endpoint& owner, const uvrdma::RemoteKey& key, uvrdma::Buffer& cache,
                void (*on_written)(const uvrdma::Error&)) {
    const std::vector<uvrdma::Segment> pages{
        {.local = 0, .remote = 81920, .size = 8192},
        {.local = 8192, .remote = 16384, .size = 8192},
    };
    owner.write_many(key, uvrdma::borrow(cache), pages, on_written);
}

std::string in_their_format(const uvrdma::RemoteKey& key);

void exchange_keys_early(uvrdma::Session& session, const uvrdma::Listener& listener, const uvrdma::Region& region,
                         const uvrdma::Options& options, void (*on_connect)(const uvrdma::Error&, uvrdma::Endpoint)) {
    listener.on_request([&region](const uvrdma::Request& request) {
        const uvrdma::RemoteKey key = region.key(request);
        request.accept(in_their_format(key));
    });
    session.connect("legacy-1:7174", on_connect, options, [&region](const uvrdma::KeySource& source) {
        const uvrdma::RemoteKey key = region.key(source);
        return in_their_format(key);
    });
}

void shut_down(uv_loop_t* loop, uvrdma::Session& session) {
    session.close([] { std::cout << "no handle of the session is left\n"; });
    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
}

std::thread add_a_core(const uvrdma::Listener& listener, void (*serve)(uvrdma::Endpoint)) {
    std::thread worker([listener, serve] {
        uv_loop_t loop;
        uv_loop_init(&loop);
        uvrdma::Session session(&loop);
        session.share(listener, serve);
        uv_run(&loop, UV_RUN_DEFAULT); // until the listener and this thread's endpoints have closed
        shut_down(&loop, session);     // as above
    });
    return worker;
}

uvrdma::coro::Task<> request_echo(uvrdma::Session& session, std::string address) {
    const uvrdma::coro::Endpoint server = co_await uvrdma::coro::connect(session, address);
    co_await server.send("hello");
    const uvrdma::Buffer reply = co_await server.recv();
    std::cout << reply.text() << '\n';
    server.close();
}

uvrdma::coro::Task<> echo_to(uvrdma::coro::Endpoint peer) {
    while (true) {
        uvrdma::Buffer message = co_await peer.recv();
        co_await peer.send(std::move(message));
    }
}

uvrdma::coro::Task<> accept_all(uvrdma::Session& session, uvrdma::coro::Listener listener) {
    while (true) {
        const uvrdma::coro::Endpoint peer = co_await listener.accept();
        uvrdma::coro::spawn(session, echo_to(peer));
    }
}

void serve_calls(const uvrdma::Endpoint& client, std::map<std::string, std::string>& cache) {
    const uvrdma::Calls calls(client);
    calls.serve([&cache](const uvrdma::Call& call) {
        const auto found = cache.find(std::string(call.request().text()));
        if (found == cache.end()) {
            call.fail(std::errc::no_such_file_or_directory, "no such key");
        } else {
            call.reply(found->second);
        }
    });
}

void make_call(const uvrdma::Endpoint& server) {
    const uvrdma::Calls calls(server);
    const auto print = [](const uvrdma::Error& error, uvrdma::Buffer reply) {
        std::cout << (error ? error.message() : reply.text()) << '\n';
    };
    const uvrdma::Ticket ticket = calls.call(7, "colour", print, {.timeout = 50ms});
}

uvrdma::coro::Task<> wait_for_things(uvrdma::Session& session, const std::vector<uvrdma::coro::Endpoint>& peers) {
    std::vector<uvrdma::coro::Pending<uvrdma::Buffer>> replies;
    for (const uvrdma::coro::Endpoint& peer : peers) {
        co_await peer.send("are you there?");
        replies.push_back(uvrdma::coro::with_timeout(session, 2s, peer.recv()));
    }
    const std::vector<uvrdma::Buffer> all = co_await uvrdma::coro::when_all(std::move(replies));
}

void keep_tenants_apart(uvrdma::Session& red_session, const uvrdma::Listener& listener,
                        void (*serve_red)(uvrdma::Endpoint), bool (*is_reds_token)(const std::string&)) {
    const uvrdma::Listener red = red_session.share(listener, serve_red, {.handed_only = true});
    listener.on_request([=](const uvrdma::Request& request) {
        if (is_reds_token(request.private_data())) {
            request.hand_to(red);
        } else {
            request.reject();
        }
    });
}

void stay_connected(uvrdma::Session& session) {
    session.keep_connected("storage-1:7471", [](const uvrdma::Endpoint& server) { server.send("hello again"); });
}

void stop_on_signal(uv_loop_t* loop, uvrdma::Session& session, uv_signal_t& watcher) {
    uv_signal_init(loop, &watcher);
    watcher.data = &session;
    const uv_signal_cb stop = [](uv_signal_t* handle, int /*number*/) {
        static_cast<uvrdma::Session*>(handle->data)->close();
        uv_close(reinterpret_cast<uv_handle_t*>(handle), nullptr);
    };
    uv_signal_start(&watcher, stop, SIGTERM);
}
