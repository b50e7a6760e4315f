#include "check_trials.hpp"

#include "base/errors.hpp"

namespace tool::checking {
namespace {

/// What follows the "ok" of the server's next reply.
coro::Task<std::string> next_answer(coro::Endpoint server) {
    const Buffer message = co_await server.recv();
    const std::string_view reply = message.text();
    if (reply.starts_with(agreed)) co_return std::string(reply.substr(agreed.size()));
    constexpr std::size_t longest_shown = 300;
    if (!reply.starts_with(refused)) throw Error(std::errc::io_error, "the server's reply is garbled");
    throw Error(std::errc::io_error,
                "at the server: " + detail::printable(reply.substr(refused.size(), longest_shown)));
}

void give_order(const Endpoint& server, const char* verb, const Load& load) {
    server.send(Order{verb, load}.text());
}

coro::Task<RemoteKey> ask_to_expose(coro::Endpoint server, Load load) {
    give_order(server, "expose", load);
    const std::string key = co_await next_answer(server);
    co_return RemoteKey::from_bytes(std::as_bytes(std::span(key)));
}

/// A key to zeros, as many as the load has bytes.
coro::Task<RemoteKey> ask_for_room(const coro::Endpoint& server, Load load) {
    load.seed = 0;
    return ask_to_expose(server, load);
}

std::string_view piece_of(const std::string& bytes, const Load& load, std::size_t index) {
    return std::string_view(bytes).substr(index * load.size, load.size);
}

coro::Task<> send(Session& /*session*/, coro::Endpoint server, Load load) {
    const std::string bytes = load.pattern();
    const Endpoint& plain = server;
    give_order(server, "take", load);
    for (std::size_t index = 0; index < load.count; ++index) plain.send(piece_of(bytes, load, index));
    co_await server.flush();
    co_await next_answer(server);
}

coro::Task<> receive(Session& /*session*/, coro::Endpoint server, Load load) {
    give_order(server, "give", load);
    std::string bytes;
    for (std::size_t index = 0; index < load.count; ++index) {
        const Buffer piece = co_await server.recv();
        if (piece.size() == load.size) bytes += piece.text();
    }
    co_await next_answer(server);
    load.verify(bytes);
}

coro::Task<> write(Session& /*session*/, coro::Endpoint server, Load load) {
    const RemoteKey key = co_await ask_for_room(server, load);
    const std::string bytes = load.pattern();
    const Endpoint& plain = server;
    for (std::size_t index = 0; index < load.count; ++index) {
        plain.write(key.slice(index * load.size, load.size), piece_of(bytes, load, index));
    }
    give_order(server, "verify", load);
    co_await next_answer(server);
}

coro::Task<> write_and_notify(Session& session, coro::Endpoint server, Load load) {
    load.count = 1;
    const RemoteKey key = co_await ask_for_room(server, load);
    Buffer registered = session.allocate(load.size);
    load.pattern().copy(reinterpret_cast<char*>(registered.data()), load.size);
    const Endpoint& plain = server;
    plain.write_and_notify(key, std::move(registered), Order{"verify", load}.text());
    co_await next_answer(server);
}

coro::Task<> read(Session& /*session*/, coro::Endpoint server, Load load) {
    const RemoteKey key = co_await ask_to_expose(server, load);
    std::deque<coro::Pending<Buffer>> reads;
    for (std::size_t index = 0; index < load.count; ++index) {
        const RemoteKey piece = key.slice(index * load.size, load.size);
        const Endpoint& plain = server;
        reads.emplace_back([&](auto done) { plain.read(piece, std::move(done)); });
    }
    std::string bytes;
    for (auto& pending : reads) {
        const Buffer piece = co_await pending;
        bytes += piece.text();
    }
    load.verify(bytes);
}

// Both halves of the number change, so that a wrong byte order shows.
constexpr std::uint64_t first_number = 0x0102030405060708;
constexpr std::uint64_t second_number = 0x10000000f8;

void verify_number(std::uint64_t seen, std::uint64_t expected) {
    if (seen == expected) return;
    throw Error(std::errc::io_error,
                "the old value is " + std::to_string(seen) + ", and not " + std::to_string(expected));
}

coro::Task<> fetch_add(Session& /*session*/, coro::Endpoint server, Load load) {
    const RemoteKey key = co_await ask_for_room(server, load);
    verify_number(co_await server.fetch_add(key, first_number), 0);
    verify_number(co_await server.fetch_add(key, second_number), first_number);
    verify_number(co_await server.fetch_add(key, 0), first_number + second_number);
}

coro::Task<> compare_swap(Session& /*session*/, coro::Endpoint server, Load load) {
    const RemoteKey key = co_await ask_for_room(server, load);
    verify_number(co_await server.compare_swap(key, 0, first_number), 0);
    verify_number(co_await server.compare_swap(key, 0, second_number), first_number);
    verify_number(co_await server.compare_swap(key, first_number, second_number), first_number);
    verify_number(co_await server.compare_swap(key, 0, 0), second_number);
}

constexpr std::array all_trials{
    Trial{"send", true, send},
    Trial{"recv", true, receive},
    Trial{"write", true, write},
    Trial{"write_and_notify", true, write_and_notify},
    Trial{"read", true, read},
    Trial{"fetch_add", false, fetch_add},
    Trial{"compare_swap", false, compare_swap},
};

} // namespace

std::span<const Trial> trials() {
    return all_trials;
}

coro::Task<std::string> ask_description(coro::Endpoint server) {
    give_order(server, "describe", {});
    return next_answer(std::move(server));
}

coro::Task<> hear_own_multicast(Group group, Load load) {
    load.count = 1;
    coro::Pending<Buffer> heard([&](auto done) {
        const auto once = std::make_shared<std::optional<decltype(done)>>(std::move(done));
        const auto finish = [once](const Error& error, Buffer message) {
            if (!*once) return;
            auto waiting = std::move(**once);
            once->reset();
            waiting(error, std::move(message));
        };
        group.recv([finish](Buffer message, const std::string&) { finish({}, std::move(message)); });
        group.on_close([finish](const Error& error) {
            finish(error ? error : Error(std::errc::timed_out, "the message did not come back"), {});
        });
    });
    group.send(load.pattern());
    const Buffer message = co_await heard;
    load.verify(message.text());
}

} // namespace tool::checking
