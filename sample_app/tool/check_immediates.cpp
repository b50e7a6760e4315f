// Immediate data needs the plain protocol, so its trial makes a connection of its own.

#include "check_trials.hpp"

#include <uvrdma/verbs.hpp>

namespace tool::checking {
namespace {

std::string describe(const verbs::Immediate& immediate) {
    return std::string(immediate.is_of_write ? "write " : "send ") + std::to_string(immediate.value) + " of " +
           std::to_string(immediate.size) + " B; ";
}

coro::Task<> exchange_immediates(Session& session, coro::Endpoint client, coro::Endpoint server, Load load) {
    if (!verbs::can_send_immediate(client)) throw Error(std::errc::not_supported, "the device sends none");
    const auto heard = std::make_shared<std::string>();
    verbs::on_immediate(server, [heard](const verbs::Immediate& immediate) { *heard += describe(immediate); });
    std::vector<char> memory(load.size);
    const Region region = session.expose(memory, Access::write);
    const std::string bytes = load.pattern();
    const std::string last_message = "end";

    verbs::send_with_immediate(client, bytes, 1);
    verbs::write_with_immediate(client, region.key(server), bytes, 2);
    co_await client.send(last_message);
    const Buffer first = co_await server.recv();
    const Buffer second = co_await server.recv();

    const std::string expected = describe({1, false, load.size}) + describe({2, true, load.size});
    if (*heard != expected) throw Error(std::errc::io_error, "it was reported as: " + *heard);
    if (second.text() != last_message) throw Error(std::errc::io_error, "a write was delivered as a message");
    load.verify(first.text());
    load.verify({memory.data(), memory.size()});
}

} // namespace

coro::Task<> try_immediates(Session& session, std::string address, std::optional<coro::Endpoint>& server, Load load) {
    load.count = 1;
    const Options options{.transport = Transport::verbs, .protocol = Protocol::plain, .timeout = 5s};
    const coro::Listener listener(session, address, options);
    std::optional<coro::Endpoint> client;
    Error failure;
    try {
        client.emplace(co_await coro::connect(session, listener.address(), options));
        server.emplace(co_await coro::with_timeout(session, options.timeout, listener.accept()));
        co_await exchange_immediates(session, *client, *server, load);
    } catch (const Error& error) {
        failure = error;
    }
    listener.close();
    if (client) client->close();
    if (server) server->close();
    if (failure) throw Error(failure);
}

} // namespace tool::checking
