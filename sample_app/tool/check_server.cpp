#include "check_protocol.hpp"
#include "devices.hpp"

#include <vector>

namespace tool::checking {
namespace {

constexpr std::size_t max_clients = 16;

/// Carries out one client's orders, one at a time.
class ClientHandler {
public:
    ClientHandler(Session& session, Endpoint client) : session_(session), client_(std::move(client)) {}

    void on_message(std::string_view message) {
        try {
            if (awaited_load_) {
                receive_piece(message);
            } else {
                carry_out(Order::parse(message));
            }
        } catch (const Error& error) {
            awaited_load_.reset();
            reply(std::string(refusal_prefix) + error.message());
        }
    }

private:
    void carry_out(const Order& order) {
        const Load& load = order.load;
        if (order.verb == "describe") {
            reply_ok(describe_adapter(client_));
        } else if (order.verb == "expose") {
            expose_load(load);
        } else if (order.verb == "verify") {
            load.verify({memory_.data(), memory_.size()});
            reply_ok();
        } else if (order.verb == "take" && load.count > 0) {
            awaited_load_ = load;
            pieces_.clear();
            pieces_received_ = 0;
        } else if (order.verb == "give") {
            send_load(load);
        } else {
            throw Error(std::errc::protocol_error, "the order is unknown");
        }
    }

    void expose_load(const Load& load) {
        region_ = {};
        const std::string bytes = load.pattern();
        memory_.assign(bytes.begin(), bytes.end());
        region_ = session_.expose(memory_, Access::read_write);
        const auto key = region_.key(client_).to_bytes();
        reply_ok({reinterpret_cast<const char*>(key.data()), key.size()});
    }

    void send_load(const Load& load) {
        const std::string bytes = load.pattern();
        for (std::size_t index = 0; index < load.count; ++index) client_.send(load.piece(bytes, index));
        reply_ok();
    }

    void receive_piece(std::string_view piece) {
        const Load load = *awaited_load_;
        // A piece of another size is left out, so that the verification reports missing bytes.
        if (piece.size() == load.size) pieces_ += piece;
        ++pieces_received_;
        if (pieces_received_ < load.count) return;
        awaited_load_.reset();
        load.verify(pieces_);
        reply_ok();
    }

    void reply_ok(const std::string& answer = {}) { reply(std::string(ok_prefix) + answer); }

    // Pausing until the reply is out keeps a client that does not read from filling the queue.
    void reply(std::string text) {
        client_.pause();
        client_.send(std::move(text), [client = client_](const Error&) { client.resume(); });
    }

    Session& session_;
    Endpoint client_;
    std::vector<char> memory_; // a short string may lie at an odd address, which an atomic refuses
    Region region_;
    std::optional<Load> awaited_load_;
    std::string pieces_;
    std::size_t pieces_received_ = 0;
};

} // namespace

Listener serve(Session& session, const std::string& address, Options options, NoteClient note_client) {
    options.max_message_size = max_total_size;
    const auto client_count = std::make_shared<std::size_t>(0);
    const auto on_client = [&session, client_count, note_client](const Endpoint& client) {
        if (*client_count == max_clients) {
            // Other clients took the last places during this one's handshake.
            client.abort();
            return;
        }
        if (note_client) note_client(client);
        ++*client_count;
        client.on_close([client_count](const Error&) { --*client_count; });
        auto handler = std::make_unique<ClientHandler>(session, client);
        client.recv([handler = std::move(handler)](Buffer message) { handler->on_message(message.text()); });
    };
    const auto find_objection = [client_count](const Request&) {
        return *client_count == max_clients ? "it serves 16 clients at once" : "";
    };
    return listen_for(check_service, session, address, on_client, options, find_objection);
}

} // namespace tool::checking
