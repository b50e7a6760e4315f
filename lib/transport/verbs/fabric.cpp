#include "transport/verbs/fabric.hpp"

#include "transport/verbs/verbs_group.hpp"
#include "transport/verbs/verbs_link.hpp"
#include "transport/verbs/verbs_port.hpp"

namespace uvrdma::detail::verbs {
namespace {

class VerbsFabric final : public Fabric {
public:
    explicit VerbsFabric(Loop& loop) : context_(loop) {}

    Context& context() { return context_; }

    Transport transport() const override { return Transport::verbs; }
    QueuePlan plan_frame_queues() const override { return plan_next_links_queues(); }

    void add_locked_memory(LockedMemory& total) const override { context_.add_locked_memory(total); }

    std::unique_ptr<Port> listen(const PortSettings& settings, PortEvents& events) override {
        return std::make_unique<VerbsPort>(context_, settings, events);
    }

    LinkPtr connect(const Address& peer, const std::optional<Address>& source, const LinkSettings& settings,
                    LinkEvents& events) override {
        return VerbsLink::connect(context_, peer, source, settings, events);
    }

    std::unique_ptr<GroupLink> join(const GroupSettings& settings, GroupEvents& events) override {
        return std::make_unique<VerbsGroup>(context_, settings, events);
    }

private:
    Context context_;
};

} // namespace

Context& context_of(Fabric& fabric) {
    return static_cast<VerbsFabric&>(fabric).context();
}

std::unique_ptr<Fabric> make_fabric(Loop& loop, const SessionOptions& /*options*/) {
    return std::make_unique<VerbsFabric>(loop);
}

} // namespace uvrdma::detail::verbs
