#include "connecting.hpp"

namespace rsocket {
namespace {

using namespace uvrdma;

/// For the peer's messages that cost it no credit.
constexpr std::size_t spare_receives = 32;

Options for_rsockets(Options options) {
    options.protocol = Protocol::plain;
    options.receive_size = sizeof(std::uint32_t);
    options.receive_count = ReceiveRing::credits + spare_receives;
    return options;
}

Error try_to_start(Stream& stream, const Endpoint& peer) {
    try {
        stream.start(peer, decode_greeting(peer.private_data()));
        return {};
    } catch (const Error& error) {
        peer.abort();
        return error;
    }
}

/// The stream is made before the connection, because the greeting holds its keys. This starts it once that is up.
Callback<void(const Error&, Endpoint)> start_when_connected(std::shared_ptr<Stream> stream,
                                                            std::shared_ptr<StreamCallback> done) {
    return [stream = std::move(stream), done = std::move(done)](const Error& error, const Endpoint& peer) {
        const Error result = error ? error : try_to_start(*stream, peer);
        (*done)(result, result ? nullptr : stream);
    };
}

void answer(Session& session, const Request& request, const std::shared_ptr<StreamCallback>& on_stream) {
    try {
        decode_greeting(request.private_data());
        const auto stream = std::make_shared<Stream>(session);
        request.accept(stream->greeting_for(request), start_when_connected(stream, on_stream));
    } catch (const Error& error) {
        request.reject();
        (*on_stream)({error.code(), "rejected " + request.peer_address() + ": " + error.message()}, nullptr);
    }
}

} // namespace

Listener listen(Session& session, std::string_view address, StreamCallback on_stream, Options options) {
    const auto unused = [](const Endpoint& /*client*/) {}; // each client is accepted with a callback of its own
    Listener listener = session.listen(address, unused, for_rsockets(std::move(options)));
    const auto shared = std::make_shared<StreamCallback>(std::move(on_stream));
    listener.on_request([&session, shared](const Request& request) { answer(session, request, shared); });
    return listener;
}

void connect(Session& session, std::string_view address, StreamCallback done, Options options) {
    const auto stream = std::make_shared<Stream>(session);
    const auto make_greeting = [stream](const KeySource& server) { return stream->greeting_for(server); };
    session.connect(address, start_when_connected(stream, std::make_shared<StreamCallback>(std::move(done))),
                    for_rsockets(std::move(options)), make_greeting);
}

} // namespace rsocket
