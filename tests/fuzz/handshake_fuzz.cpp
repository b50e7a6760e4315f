// A client and a listener, with or without a secret and a device. Whatever goes between them, the input may pass on,
// change, replace, repeat or drop.

#include "endpoint/internals.hpp"
#include "fuzz/fuzz.hpp"
#include "fuzz/inert_link.hpp"
#include "session/session_core.hpp"
#include "simulation/virtual_loop.hpp"
#include "transport/key_table.hpp"

#include <deque>

using namespace uvrdma;
using namespace uvrdma::detail;
using namespace test;

namespace {

constexpr std::string_view clients_data = "the client's own words";
constexpr std::string_view servers_data = "the server's own words";

struct Line;
/// The two ends of a link: the client's, and the server's.
using Path = std::array<Line*, 2>;

struct Packet {
    enum class Kind : std::uint8_t { request, acceptance, rejection, message, end };

    Kind kind;
    std::shared_ptr<Path> path;
    std::size_t to;
    std::string bytes{};
};

struct World {
    bool has_device = false;
    PortEvents* listener = nullptr;
    std::deque<Packet> packets;
    KeyTable keys;
    std::size_t lines = 0;
};

struct Line final : InertLink {
    Line(World& its_world, std::shared_ptr<Path> its_path, std::size_t its_side, const LinkSettings& settings,
         LinkEvents& its_events)
        : world(its_world), path(std::move(its_path)), side(its_side), events(&its_events),
          is_keyless(settings.is_keyless) {
        own_facts.has_device = world.has_device;
        own_facts.is_encrypted = settings.tls != nullptr;
        own_facts.max_transfer = mebibyte;
        own_facts.max_head = 4096;
        own_facts.max_reads = 1;
        path->at(side) = this;
        ++world.lines;
    }

    void destroy() noexcept override {
        if (path->at(side) == this) {
            path->at(side) = nullptr;
            send(Packet::Kind::end, {});
        }
        --world.lines;
        delete this;
    }
    Domain& domain() override { return world.keys; }
    void hand_to(LinkEvents& owner) override {
        expect(!is_keyless, "a first link never becomes a connection");
        events = &owner;
    }
    void post(WorkPtr work) override {
        send(Packet::Kind::message, as_string(work->head()));
        events->on_complete(std::move(work));
    }
    LinkPtr ask_again(const LinkSettings& settings) override {
        return LinkPtr(new Line(world, path, side, settings, *events));
    }
    std::unique_ptr<Incoming> hear_again() override;

    void send(Packet::Kind kind, std::string bytes) {
        world.packets.push_back({kind, path, 1 - side, std::move(bytes)});
    }

    World& world;
    std::shared_ptr<Path> path;
    std::size_t side;
    LinkEvents* events;
    bool is_keyless;
    bool is_up = false;
};

struct Caller final : Incoming {
    Caller(World& its_world, std::shared_ptr<Path> its_path, std::string its_request)
        : world(its_world), path(std::move(its_path)), request(std::move(its_request)) {}

    Transport transport() const override { return world.has_device ? Transport::verbs : Transport::software; }
    Bytes private_data() const override { return as_bytes(request); }
    Address peer() const override { return {}; }
    Address local() const override { return {}; }
    KeyHolder key_holder(Fabric& /*fabric*/) override { return {world.keys, 0}; }
    LinkPtr accept(Fabric& /*fabric*/, const LinkSettings& settings, LinkEvents& events) override {
        auto* line = new Line(world, path, 1, settings, events);
        LinkPtr owner(line);
        line->send(Packet::Kind::acceptance, settings.make_private_data(line->facts()));
        line->is_up = true;
        events.on_established({});
        return owner;
    }
    void reject(Bytes data) override { world.packets.push_back({Packet::Kind::rejection, path, 0, as_string(data)}); }

    World& world;
    std::shared_ptr<Path> path;
    std::string request;
};

std::unique_ptr<Incoming> Line::hear_again() {
    path->at(side) = nullptr;
    return std::make_unique<Caller>(world, path, "");
}

struct OnlyPort final : Port {
    std::uint16_t number() const override { return 1; }
};

struct WorldsFabric final : Fabric {
    explicit WorldsFabric(World& its_world) : world(its_world) {}

    Transport transport() const override { return world.has_device ? Transport::verbs : Transport::software; }
    QueuePlan plan_frame_queues() const override { return {4096, 4, 4}; }
    std::unique_ptr<Port> listen(const PortSettings& /*settings*/, PortEvents& events) override {
        world.listener = &events;
        return std::make_unique<OnlyPort>();
    }
    LinkPtr connect(const Address& /*peer*/, const std::optional<Address>& /*source*/, const LinkSettings& settings,
                    LinkEvents& events) override {
        auto* line = new Line(world, std::make_shared<Path>(), 0, settings, events);
        LinkPtr owner(line);
        line->send(Packet::Kind::request, settings.make_private_data(line->facts()));
        return owner;
    }

    World& world;
};

/// Each link hears only what a real one could: one answer, and then messages and one end.
void deliver(World& world, const Packet& packet) {
    if (packet.kind == Packet::Kind::request) {
        const auto path = packet.path->back() ? std::make_shared<Path>() : packet.path;
        world.listener->on_incoming(std::make_unique<Caller>(world, path, packet.bytes));
        return;
    }
    Line* const line = packet.path->at(packet.to);
    if (!line) return;
    const bool is_answer = packet.kind == Packet::Kind::acceptance || packet.kind == Packet::Kind::rejection;
    if (packet.kind != Packet::Kind::end && is_answer == line->is_up) return;
    line->is_up = true;
    if (packet.kind == Packet::Kind::acceptance) {
        line->events->on_established(as_bytes(packet.bytes));
    } else if (packet.kind == Packet::Kind::message) {
        line->events->on_receive(as_bytes(packet.bytes), 0);
    } else if (packet.kind == Packet::Kind::rejection) {
        packet.path->at(packet.to) = nullptr;
        line->events->on_rejected(as_bytes(packet.bytes));
    } else {
        packet.path->at(packet.to) = nullptr;
        line->events->on_end({});
    }
}

/// Returns whether it has left the packet alone.
bool meddle(World& world, Packet& packet, Bytes& input) {
    std::string& bytes = packet.bytes;
    switch (take_byte(input) % 12) {
    case 1:
        if (!bytes.empty()) bytes[take_byte(input) % bytes.size()] = static_cast<char>(take_byte(input));
        break;
    case 2: bytes.resize(take_byte(input)); break;
    case 3: bytes = as_string(take_bytes(input)); break;
    case 4: world.packets.push_back(packet); break;
    case 5: packet.kind = static_cast<Packet::Kind>(take_byte(input) % 5); break;
    case 6: packet.to = 1 - packet.to; break;
    default: return true;
    }
    return false;
}

std::unique_ptr<Session> make_session(World& world, bool has_secret) {
    SessionOptions options{.keep_alive_timeout = {}};
    if (has_secret) options.secret = "sixteen bytes...";
    auto session = Internals::session(
        std::make_shared<SessionCore>(virtual_loop::get(), options, [&world](Transport, Loop&, const SessionOptions&) {
            return std::make_unique<WorldsFabric>(world);
        }));
    session->on_log([](std::string_view /*line*/) {});
    return session;
}

} // namespace

void test::fuzz(Bytes input) {
    const unsigned setting = take_byte(input);
    const bool has_secret = setting % 4 != 3;
    World world;
    world.has_device = (setting & 4) != 0;
    const Transport transport = world.has_device ? Transport::verbs : Transport::software;
    auto server = make_session(world, has_secret);
    auto client = make_session(world, has_secret);

    int endpoints = 0;
    const auto check_endpoint = [&](const Endpoint& peer, std::string_view data) {
        ++endpoints;
        expect(!has_secret || peer.private_data() == data, "with a secret, private data is what the peer has sent");
        expect(peer.is_encrypted() == (has_secret && !world.has_device), "a secret encrypts wherever it can");
    };
    server->listen("192.0.2.1:1", [&](const Endpoint& peer) { check_endpoint(peer, clients_data); },
                   {.transport = transport, .private_data = std::string(servers_data)});
    int results = 0;
    const auto on_connect = [&](const Error& error, const Endpoint& peer) {
        ++results;
        if (!error) check_endpoint(peer, servers_data);
        expect(!error || !has_secret || peer.private_data().empty(), "nobody else can speak for the application");
    };
    client->connect("192.0.2.1:1", on_connect, {.transport = transport, .private_data = std::string(clients_data)});

    bool is_untouched = true;
    for (int count = 0; count < 200 && !world.packets.empty(); ++count) {
        Packet packet = std::move(world.packets.front());
        world.packets.pop_front();
        const bool shows_data = packet.bytes.find("own words") != std::string::npos;
        expect(!has_secret || !is_untouched || !shows_data, "with a secret, private data never travels in the clear");
        is_untouched = meddle(world, packet, input) && is_untouched;
        deliver(world, packet);
        while (virtual_loop::turn()) {}
    }
    expect(!is_untouched || endpoints == 2, "a handshake that is left alone succeeds");
    expect(!has_secret || endpoints <= 2, "a proof lets one client in");

    while (results == 0 && virtual_loop::fire_next_timer(UINT64_MAX)) {}
    expect(results == 1, "the callback of connect runs once");
    client.reset();
    server.reset();
    while (virtual_loop::turn()) {}
    expect(virtual_loop::open_handles() == 0 && world.lines == 0, "nothing is left");
}
