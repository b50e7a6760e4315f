// A client of the framed protocol, whose peer sends whatever the input says: a hello, then frames, between the
// program's own calls.

#include "endpoint/internals.hpp"
#include "fuzz/fuzz.hpp"
#include "fuzz/inert_link.hpp"
#include "protocol/hello.hpp"
#include "session/session_core.hpp"
#include "simulation/virtual_loop.hpp"

#include <uvrdma/uvrdma.hpp>

using namespace uvrdma;
using namespace uvrdma::detail;
using namespace test;

namespace {

constexpr std::size_t max_message_size = 100'000;

/// Does what the fuzz target tells it, and no more.
struct Puppet final : InertLink, Domain {
    struct Key final : Registration {
        bool is_valid() const override { return true; }
    };

    Puppet() {
        own_facts.max_transfer = mebibyte;
        own_facts.max_head = 4096;
        own_facts.max_reads = 2;
        own_facts.has_device = true;
    }

    void destroy() noexcept override {
        events = nullptr;
        works.clear();
    }
    Domain& domain() override { return *this; }
    void post(WorkPtr work) override { works.push(std::move(work)); }
    RegistrationPtr register_memory(Bytes /*memory*/, Rights /*rights*/, Need /*need*/) override {
        return std::make_unique<Key>();
    }

    void receive(Bytes frame, bool places_directly) const {
        const MutableBytes direct_target = places_directly && frame.size() > 20
                                               ? events->direct_target(frame.first(20), frame.size())
                                               : MutableBytes();
        copy_bytes(direct_target.data(), frame.last(direct_target.size()));
        events->on_receive(frame.first(frame.size() - direct_target.size()), direct_target.size());
    }

    void complete_all() {
        while (!works.empty()) {
            WorkPtr work = works.pop();
            if (work->kind == WorkKind::read) std::fill_n(work->sink(), work->body.size(), std::byte{1});
            events->on_complete(std::move(work));
        }
    }

    LinkEvents* events = nullptr;
    WorkQueue works;
};

class PuppetFabric final : public Fabric {
public:
    explicit PuppetFabric(Puppet& puppet) : puppet_(puppet) {}
    Transport transport() const override { return Transport::verbs; }
    ReceivePlan frame_receives() const override { return {4096, 4, 16}; }
    std::unique_ptr<Port> listen(const PortSettings& /*settings*/, PortEvents& /*events*/) override { return nullptr; }
    LinkPtr connect(const Address& /*peer*/, const std::optional<Address>& /*source*/, const LinkSettings& /*settings*/,
                    LinkEvents& events) override {
        puppet_.events = &events;
        return LinkPtr(&puppet_);
    }

private:
    Puppet& puppet_;
};

Bytes take_bytes(Bytes& input) {
    const std::size_t wanted = take_byte(input);
    const Bytes taken = input.first(std::min(wanted, input.size()));
    input = input.subspan(taken.size());
    return taken;
}

void call(const Endpoint& endpoint, unsigned choice, int& pending) {
    static const std::string payload(200'000, 'x');
    const auto done = [&pending](const Error&) { --pending; };
    if (choice < 19) {
        ++pending;
        endpoint.send(borrow(std::span(payload).first(1U << choice >> 1)), done);
    } else if (choice == 19) {
        ++pending;
        endpoint.flush(done);
    } else if (choice < 24) {
        endpoint.pause();
    } else if (choice < 31) {
        endpoint.resume();
    } else {
        endpoint.close();
    }
}

} // namespace

void test::fuzz(Bytes input) {
    Puppet puppet;
    const auto core = std::make_shared<SessionCore>(
        virtual_loop::get(), SessionOptions{.keep_alive_timeout = {}},
        [&](Transport, Loop&, const SessionOptions&) { return std::make_unique<PuppetFabric>(puppet); });
    const auto session = Internals::session(core);
    Endpoint endpoint;
    int pending = 1;
    const auto on_connect = [&](const Error&, const Endpoint& peer) {
        endpoint = peer;
        peer.recv([](Buffer message) { expect(message.size() <= max_message_size, "no message is over the limit"); });
        peer.on_close([&](const Error&) { --pending; });
    };
    session->connect("192.0.2.1:1", on_connect, {.transport = Transport::verbs, .max_message_size = max_message_size});

    const std::string usual = protocol::encode(
        {.receives = 2, .frame_size = 4096, .window = protocol::min_window, .max_message_size = mebibyte});
    const Bytes hello = take_bytes(input);
    core->loop()->dispatch([&] { puppet.events->on_established(hello.empty() ? as_bytes(usual) : hello); });
    while (puppet.events && !input.empty()) {
        const unsigned choice = take_byte(input);
        core->loop()->dispatch([&] {
            if (choice < 32) {
                if (endpoint != Endpoint()) call(endpoint, choice, pending);
            } else if (choice < 64) {
                puppet.complete_all();
            } else if (choice == 64) {
                puppet.events->on_end({});
            } else {
                puppet.receive(take_bytes(input), choice % 2 == 0);
            }
        });
        while (virtual_loop::turn()) {}
    }

    session->close();
    while (virtual_loop::turn() || virtual_loop::fire_next_timer(UINT64_MAX)) {}
    expect(pending == 0, "every callback runs once");
    expect(virtual_loop::open_handles() == 0 && !puppet.events, "nothing is left");
}
