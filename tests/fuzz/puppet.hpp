#pragma once

#include "endpoint/internals.hpp"
#include "fuzz/fuzz.hpp"
#include "fuzz/inert_link.hpp"
#include "protocol/hello.hpp"
#include "session/session_core.hpp"
#include "simulation/virtual_loop.hpp"

namespace test {

using namespace uvrdma;
using namespace uvrdma::detail;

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
    void hand_to(LinkEvents& owner) override { events = &owner; }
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
    QueuePlan plan_frame_queues() const override { return {4096, 4, 16}; }
    std::unique_ptr<Port> listen(const PortSettings& /*settings*/, PortEvents& /*events*/) override { return nullptr; }
    LinkPtr connect(const Address& /*peer*/, const std::optional<Address>& /*source*/, const LinkSettings& /*settings*/,
                    LinkEvents& events) override {
        puppet_.events = &events;
        return LinkPtr(&puppet_);
    }

private:
    Puppet& puppet_;
};

/// A session on the virtual loop, whose only link is `puppet`.
inline std::unique_ptr<Session> make_session(Puppet& puppet) {
    return Internals::session(std::make_shared<SessionCore>(
        virtual_loop::get(), SessionOptions{.keep_alive_timeout = {}},
        [&puppet](Transport, Loop&, const SessionOptions&) { return std::make_unique<PuppetFabric>(puppet); }));
}

inline std::string usual_hello() {
    return protocol::encode({.refunds_credit = true,
                             .receives = 2,
                             .frame_size = 4096,
                             .window = protocol::min_window,
                             .max_message_size = mebibyte});
}

} // namespace test
