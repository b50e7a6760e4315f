// Speaks the protocol of rdma-core's rping, in either role. In each round the client names a source, which the
// server reads, and then a sink, to which the server writes the same text. The server answers each with a go-ahead.
#include <algorithm>
#include <iostream>
#include <uvrdma/uvrdma.hpp>

namespace {

using namespace uvrdma;

/// An address, a key and a size, all big-endian.
constexpr std::size_t advert_size = 16;
constexpr std::size_t largest_ping = 64 * 1024;

std::string advertise(const RemoteKey& key) {
    std::string bytes;
    for (const std::uint64_t word : {key.address(), std::uint64_t{key.rkey()} << 32 | key.size()}) {
        for (int shift = 56; shift >= 0; shift -= 8) bytes += static_cast<char>(word >> shift);
    }
    return bytes;
}

RemoteKey advertised(const Buffer& message) {
    if (message.size() != advert_size) throw Error(std::errc::bad_message, "the peer is no rping client");
    std::array<std::uint64_t, 2> words{};
    for (std::size_t index = 0; index < advert_size; ++index) {
        words.at(index / 8) = words.at(index / 8) << 8 | std::to_integer<std::uint64_t>(message.bytes()[index]);
    }
    const std::uint64_t size = words[1] & UINT32_MAX;
    if (size > largest_ping) throw Error(std::errc::message_size, "the client's ping is over 64 KiB");
    return {words[0], static_cast<std::uint32_t>(words[1] >> 32), size};
}

void serve(const Endpoint& client) {
    static const std::string go_ahead(advert_size, '\0');
    client.recv([client](Buffer source) {
        client.read(advertised(source), [client](const Error& error, Buffer text) {
            if (error) throw error;
            client.send(go_ahead);
            client.recv([client, text = std::move(text)](Buffer sink) {
                client.write(advertised(sink), text);
                client.send(go_ahead);
                serve(client);
            });
        });
    });
}

class Client {
public:
    Client(Session& session, std::size_t count, std::size_t size)
        : count_(count), source_(size, '\0'), sink_(size, '\0'), readable_(session.expose(source_, Access::read)),
          writable_(session.expose(sink_, Access::write)) {}

    bool is_done() const { return round_ == count_; }

    void ping(const Endpoint& server) {
        if (is_done()) return server.close();
        // The server echoes up to the first zero, which is the last byte.
        std::generate(source_.begin(), source_.end() - 1, [next = round_]() mutable { return 'a' + next++ % 26; });
        server.send(advertise(readable_.key(server)));
        server.recv([this, server](Buffer) {
            server.send(advertise(writable_.key(server)));
            server.recv([this, server](Buffer) {
                if (sink_ != source_) throw Error(std::errc::bad_message, "the echo differs");
                ++round_;
                ping(server);
            });
        });
    }

private:
    std::size_t count_;
    std::size_t round_ = 0;
    std::string source_;
    std::string sink_;
    Region readable_;
    Region writable_;
};

const Options plain{.protocol = Protocol::plain, .receive_size = advert_size};

void run_server(Session& session, const char* address, Error& result) {
    const auto on_client = [&](const Endpoint& client) {
        std::cout << "serving over " << to_string(client.transport()) << std::endl;
        serve(client);
        client.on_close([&](const Error& error) {
            result = error;
            session.close();
        });
    };
    const Listener listener = session.listen(address, on_client, plain);
    std::cout << "listening on " << listener.address() << std::endl;
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

void run_client(Session& session, const char* address, std::size_t count, std::size_t size, Error& result) {
    Client client(session, count, size);
    const auto on_connect = [&](const Error& error, const Endpoint& server) {
        if (error) return void(result = error);
        server.on_close([&](const Error& cause) { result = cause; });
        std::cout << "pinging over " << to_string(server.transport()) << '\n';
        client.ping(server);
    };
    session.connect(address, on_connect, plain);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    if (!result && !client.is_done()) result = {std::errc::connection_reset, "the server left early"};
    if (!result) std::cout << count << " pings verified\n";
}

std::size_t number(const std::string& text, const std::string& name, std::size_t most) {
    const bool is_number = !text.empty() && text.size() < 10 && text.find_first_not_of("0123456789") == text.npos;
    if (is_number && std::stoul(text) >= 1 && std::stoul(text) <= most) return std::stoul(text);
    throw std::invalid_argument(name + " must be from 1 to " + std::to_string(most));
}

} // namespace

int main(int argc, char** argv) try {
    const std::string_view role = argc > 2 ? argv[1] : "";
    Error result;
    Session session(uv_default_loop());
    if (role == "server" && argc == 3) {
        run_server(session, argv[2], result);
    } else if (role == "client" && argc <= 5) {
        run_client(session, argv[2], argc > 3 ? number(argv[3], "COUNT", 999'999'999) : 10,
                   argc > 4 ? number(argv[4], "SIZE", largest_ping) : 64, result);
    } else {
        throw std::invalid_argument("usage: rping_peer server ADDRESS | client ADDRESS [COUNT [SIZE]]");
    }
    return result ? throw Error(result) : 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
