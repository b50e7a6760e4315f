// One side of a conversation between two releases. It is built on each, and may use only the API of the first.
//
//   peer server|client ADDRESS
//
// The server prints its address. Each side prints what has passed, and ends with status 0 if all has.

#include "../require.h"
#include "support/data.hpp"

#include <uvrdma/coro.hpp>

#include <fstream>
#include <iostream>
#include <sstream>
#include <vector>

using namespace uvrdma;
using test::KiB;
using test::MiB;
using test::pattern;

namespace {

constexpr std::uint64_t pause_ms = 2500; // longer than an idle connection keeps its credit

struct Side {
    Session& session;
    bool is_client;
    coro::Endpoint messages;
    coro::Endpoint signals; ///< Gets through while the messages are held back.
    Endpoint for_stream;
};

coro::Task<> sleep_for(std::uint64_t time_ms) {
    using Done = coro::Pending<>::Finisher;
    const auto free_timer = [](uv_handle_t* timer) { delete reinterpret_cast<uv_timer_t*>(timer); };
    auto* timer = new uv_timer_t;
    uv_timer_init(uv_default_loop(), timer);
    std::optional<Done> wake;
    timer->data = &wake;
    coro::Pending<> expiry([&](Done done) { wake.emplace(std::move(done)); });
    const auto on_expiry = [](uv_timer_t* expired) {
        Done done = std::move(**static_cast<std::optional<Done>*>(expired->data));
        done(Error());
    };
    uv_timer_start(timer, on_expiry, time_ms, 0);
    co_await expiry;
    uv_close(reinterpret_cast<uv_handle_t*>(timer), free_timer);
}

/// Queues all of the messages at once, and waits until the peer's library has them.
coro::Task<> send_all(const coro::Endpoint& peer, const std::vector<std::size_t>& sizes) {
    const Endpoint& unawaited = peer;
    for (std::size_t index = 0; index < sizes.size(); ++index) unawaited.send(pattern(sizes[index], index));
    co_await peer.flush();
}

coro::Task<> receive_all(const coro::Endpoint& peer, const std::vector<std::size_t>& sizes) {
    for (std::size_t index = 0; index < sizes.size(); ++index) {
        const Buffer message = co_await peer.recv();
        REQUIRE(message.size() == sizes[index]);
        REQUIRE(test::is_pattern(message.bytes(), index));
    }
}

coro::Task<> pass_messages(const Side& side, bool is_sender, const std::vector<std::size_t>& sizes) {
    if (is_sender) {
        co_await send_all(side.messages, sizes);
    } else {
        co_await receive_all(side.messages, sizes);
    }
}

/// Passes more than a first window of 32 KiB holds, of which the receiver takes nothing until it has all.
/// So it never ends unless the window has grown, and the sender still has the credit.
coro::Task<> fill_grown_window(const Side& side, bool is_sender) {
    const std::vector<std::size_t> sizes(10, 4 * KiB);
    if (is_sender) {
        co_await send_all(side.messages, sizes);
        co_await side.signals.send("sent");
    } else {
        co_await side.signals.recv();
        co_await receive_all(side.messages, sizes);
    }
}

coro::Task<> pass_bursts(const Side& side) {
    const std::vector<std::size_t> burst(1000, 4 * KiB);
    for (const bool is_sender : {side.is_client, !side.is_client}) {
        co_await pass_messages(side, is_sender, burst);
        co_await fill_grown_window(side, is_sender);
    }
}

coro::Task<> pass_every_size(const Side& side) {
    // Each way of carrying a message begins and ends near a power of two.
    std::vector<std::size_t> sizes{0};
    for (std::size_t size = 2; size <= 1 * MiB; size *= 2) sizes.insert(sizes.end(), {size - 1, size, size + 1});
    sizes.push_back(5 * MiB + 3);
    for (const bool is_sender : {side.is_client, !side.is_client}) co_await pass_messages(side, is_sender, sizes);
}

coro::Task<> check_messages(const Side& side) {
    co_await pass_bursts(side);
    std::cout << "a burst" << std::endl;
    co_await sleep_for(pause_ms);
    // The first release can neither give credit back nor take it back, so both windows must be as they were.
    for (const bool is_sender : {side.is_client, !side.is_client}) co_await fill_grown_window(side, is_sender);
    co_await pass_bursts(side);
    std::cout << "a burst after a pause" << std::endl;
    co_await pass_every_size(side);
    std::cout << "messages of all sizes" << std::endl;
}

/// Each side reads all of the other's memory, and then writes all but its first and last bytes.
coro::Task<> check_keys(const Side& side) {
    const coro::Endpoint& peer = side.messages;
    const std::size_t size = 1 * MiB + 5;
    const std::uint64_t own_seed = side.is_client ? 1 : 2;
    const std::uint64_t peers_seed = side.is_client ? 2 : 1;
    std::string memory = pattern(size, own_seed);
    const Region region = side.session.expose(memory, Access::read_write);
    const auto own_key = region.key(peer).to_bytes();
    co_await peer.send(own_key);
    const Buffer key_message = co_await peer.recv();
    const RemoteKey key = RemoteKey::from_bytes(key_message.bytes());
    REQUIRE(key.size() == size);
    REQUIRE(key.access() == Access::read_write);

    const Buffer contents = co_await peer.read(key);
    REQUIRE(contents.text() == pattern(size, peers_seed));
    co_await peer.write_and_notify(key.slice(1, size - 2), pattern(size - 2, own_seed), "written");
    co_await peer.recv();
    REQUIRE(memory == pattern(size, own_seed).replace(1, size - 2, pattern(size - 2, peers_seed)));
    co_await peer.flush();
    std::cout << "keys" << std::endl;
}

/// Both sides write at once, shut down, and read to the end.
coro::Task<> check_stream(const Side& side) {
    const Stream stream(side.for_stream);
    const std::string own_bytes = pattern(2 * MiB, side.is_client ? 1 : 2);
    for (std::size_t offset = 0, size = 1; offset < own_bytes.size(); offset += size, size *= 3) {
        stream.write(own_bytes.substr(offset, size));
    }
    stream.shutdown();

    std::string received;
    const auto read_to_end = [&](auto done) {
        stream.read_start([&, done = std::move(done)](const Error& error, Buffer piece) mutable {
            received += piece.text();
            if (error) done(error == Errc::end_of_stream ? Error() : error);
        });
    };
    co_await coro::Pending<>(read_to_end);
    REQUIRE(received == pattern(2 * MiB, side.is_client ? 2 : 1));
    const auto close = [&](auto done) {
        stream.on_close(std::move(done));
        stream.close();
    };
    co_await coro::Pending<>(close);
    std::cout << "a stream" << std::endl;
}

/// The first release has no call that would tell.
bool has_shared_rings() {
    std::ostringstream mappings;
    mappings << std::ifstream("/proc/self/maps").rdbuf();
    return test::contains(mappings.str(), "memfd:uvrdma");
}

coro::Task<> converse(const Side& side) {
    std::cout << "connected on " << to_string(side.messages.transport()) << std::endl;
    std::cout << (has_shared_rings() ? "memory is shared" : "memory is not shared") << std::endl;
    co_await check_messages(side);
    co_await check_keys(side);
    co_await check_stream(side);
    if (side.is_client) side.messages.close();
    co_await side.messages.closed();
    std::cout << "a graceful close" << std::endl;
}

coro::Task<> run(Session& session, bool is_client, std::string address) {
    std::optional<coro::Listener> listener;
    if (!is_client) std::cout << "listening on " << listener.emplace(session, address).address() << std::endl;
    std::vector<coro::Endpoint> endpoints;
    while (endpoints.size() < 3) {
        // The greeting keeps the connections in the same order on both sides.
        if (is_client) {
            endpoints.push_back(co_await coro::connect(session, address));
            co_await endpoints.back().recv();
        } else {
            endpoints.push_back(co_await listener->accept());
            co_await endpoints.back().send("hello");
        }
    }
    const Side side{session, is_client, endpoints[0], endpoints[1], endpoints[2]};
    co_await converse(side);
}

} // namespace

int main(int count, char** words) try {
    REQUIRE(count == 3);
    Session session(uv_default_loop());
    session.on_log([](std::string_view line) { std::cout << "log: " << line << std::endl; });
    coro::Task<> task = run(session, words[1] == std::string_view("client"), words[2]);
    while (!task.is_done()) uv_run(uv_default_loop(), UV_RUN_ONCE);
    std::move(task).detach(); // throws what ended it
    session.close();
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    REQUIRE(!has_shared_rings());
} catch (const Error& error) {
    std::cout << "failed: " << error.message() << std::endl;
    return 1;
}
