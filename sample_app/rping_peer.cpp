// Speaks the protocol of rdma-core's rping, in either role. In each round the client names a source, which the
// server reads, and then a sink, to which the server writes the same text. The server answers each with a go-ahead.
#include <charconv>
#include <iostream>
#include <uvrdma/uvrdma.hpp>

namespace {

using namespace uvrdma;

/// Every message of rping has this size. One that names memory holds an address (8 bytes), a key (4) and a size (4).
constexpr std::size_t message_size = 16;
constexpr std::size_t largest_ping = 64 * 1024;

const Options rping_options{.protocol = Protocol::plain, .receive_size = message_size};

std::string to_big_endian(std::uint64_t number, std::size_t size) {
    std::string bytes(size, '\0');
    for (std::size_t index = 0; index < size; ++index) {
        const std::size_t shift = 8 * (size - 1 - index);
        bytes[index] = static_cast<char>(number >> shift);
    }
    return bytes;
}

std::uint64_t from_big_endian(std::string_view bytes) {
    std::uint64_t number = 0;
    for (const char byte : bytes) {
        number = (number << 8) | static_cast<unsigned char>(byte);
    }
    return number;
}

std::string encode_key(const RemoteKey& key) {
    return to_big_endian(key.address(), 8) + to_big_endian(key.rkey(), 4) + to_big_endian(key.size(), 4);
}

RemoteKey decode_key(const Buffer& message) {
    if (message.size() != message_size) throw Error(std::errc::bad_message, "the peer is no rping client");
    const std::uint64_t address = from_big_endian(message.text().substr(0, 8));
    const auto rkey = static_cast<std::uint32_t>(from_big_endian(message.text().substr(8, 4)));
    const std::uint64_t size = from_big_endian(message.text().substr(12, 4));
    if (size > largest_ping) throw Error(std::errc::message_size, "the client's ping is over 64 KiB");
    return {address, rkey, size};
}

// The server. An Error that one of its callbacks throws ends the connection, and goes to on_close.

void send_go_ahead(const Endpoint& client) {
    client.send(std::string(message_size, '\0'));
}

void await_source(const Endpoint& client);

void await_sink(const Endpoint& client, Buffer text) {
    client.recv([client, text = std::move(text)](Buffer sink) {
        client.write(decode_key(sink), text);
        send_go_ahead(client);
        await_source(client);
    });
}

void await_source(const Endpoint& client) {
    client.recv([client](Buffer source) {
        client.read(decode_key(source), [client](const Error& error, Buffer text) {
            if (error) throw error;
            send_go_ahead(client);
            await_sink(client, std::move(text));
        });
    });
}

/// Serves until the first client leaves, and throws what went wrong.
void run_server(const char* address) {
    Error result;
    Session session(uv_default_loop());
    const auto on_client = [&](const Endpoint& client) {
        std::cout << "serving over " << to_string(client.transport()) << std::endl;
        await_source(client);
        client.on_close([&](const Error& error) {
            result = error;
            session.close();
        });
    };
    const Listener listener = session.listen(address, on_client, rping_options);
    std::cout << "listening on " << listener.address() << std::endl;
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    if (result) throw Error(result);
}

// The client.

class Client {
public:
    Client(Session& session, std::size_t rounds, std::size_t size)
        : rounds_(rounds), source_(size, '\0'), sink_(size, '\0'),
          source_region_(session.expose(source_, Access::read)), sink_region_(session.expose(sink_, Access::write)) {}

    bool is_done() const { return round_ == rounds_; }

    void start_round(const Endpoint& server) {
        if (is_done()) {
            server.close();
            return;
        }
        fill_source();
        server.send(encode_key(source_region_.key(server)));
        server.recv([this, server](Buffer /*go_ahead*/) { name_sink(server); });
    }

private:
    /// Leaves the last byte zero, because the server echoes up to the first zero.
    void fill_source() {
        for (std::size_t index = 0; index + 1 < source_.size(); ++index) {
            source_[index] = static_cast<char>('a' + (round_ + index) % 26);
        }
    }

    void name_sink(const Endpoint& server) {
        server.send(encode_key(sink_region_.key(server)));
        server.recv([this, server](Buffer /*go_ahead*/) { finish_round(server); });
    }

    void finish_round(const Endpoint& server) {
        if (sink_ != source_) throw Error(std::errc::bad_message, "the echo differs");
        ++round_;
        start_round(server);
    }

    std::size_t rounds_;
    std::size_t round_ = 0;
    std::string source_;
    std::string sink_;
    Region source_region_;
    Region sink_region_;
};

/// Makes `count` pings of `size` bytes, and throws what went wrong.
void run_client(const char* address, std::size_t count, std::size_t size) {
    Error result;
    Session session(uv_default_loop());
    Client client(session, count, size);
    const auto on_connect = [&](const Error& error, const Endpoint& server) {
        if (error) {
            result = error;
            return;
        }
        server.on_close([&result](const Error& cause) { result = cause; });
        std::cout << "pinging over " << to_string(server.transport()) << '\n';
        client.start_round(server);
    };
    session.connect(address, on_connect, rping_options);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    if (result) throw Error(result);
    if (!client.is_done()) throw Error(std::errc::connection_reset, "the server left early");
    std::cout << count << " pings verified\n";
}

std::size_t parse_number(const std::string& text, const std::string& name, std::size_t largest) {
    const char* end = text.data() + text.size();
    std::size_t number = 0;
    const std::from_chars_result parsed = std::from_chars(text.data(), end, number);
    const bool is_number = parsed.ec == std::errc() && parsed.ptr == end;
    if (!is_number || number < 1 || number > largest) {
        throw std::invalid_argument(name + " must be from 1 to " + std::to_string(largest));
    }
    return number;
}

} // namespace

int main(int argc, char** argv) try {
    const std::string_view role = argc > 2 ? argv[1] : "";
    if (role == "server" && argc == 3) {
        run_server(argv[2]);
    } else if (role == "client" && argc <= 5) {
        const std::size_t count = argc > 3 ? parse_number(argv[3], "COUNT", 999'999'999) : 10;
        const std::size_t size = argc > 4 ? parse_number(argv[4], "SIZE", largest_ping) : 64;
        run_client(argv[2], count, size);
    } else {
        throw std::invalid_argument("usage: rping_peer server ADDRESS | client ADDRESS [COUNT [SIZE]]");
    }
    return 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
