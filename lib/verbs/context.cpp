#include "verbs/context.hpp"

namespace uvrdma::detail::verbs {
namespace {

constexpr int cm_events_per_turn = 64;

} // namespace

Context::Use::Use(Context& context) : context_(context) {
    if (context_.uses_++ == 0) context_.watcher_.reference();
}

Context::Use::~Use() {
    if (--context_.uses_ == 0) context_.watcher_.unreference();
}

Context::Context(Loop& loop)
    : loop_(loop), channel_(open_cm_channel()),
      watcher_(loop, channel_->fd,
               [this](int, int) {
                   for (int count = 0; count < cm_events_per_turn && dispatch_cm_event(*channel_); ++count) {}
               }),
      nodes_(loop, device_node_folder, [this](const char* name, int, int) { on_node_changed(name); }) {
    nodes_.unreference();
    watcher_.watch(UV_READABLE);
    watcher_.unreference();
    // Before Linux 5.12, a fork would take registered pages away from under the device.
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED) ibv_fork_init();
}

Context::~Context() {
    for (const auto& device : devices_) device.second->shut_down();
}

std::shared_ptr<Device> Context::device_of(const CmId& id) {
    ibv_context* key = id.get()->verbs;
    if (const auto found = devices_.find(key); found != devices_.end()) return found->second;
    auto device = std::make_shared<Device>(loop_, channel_, id, [this, key] { devices_.erase(key); });
    return devices_[key] = std::move(device);
}

// rxe and siw send no event when they are removed: the kernel only takes their node away, and waits for us to leave.
void Context::on_node_changed(const char* name) {
    if (!name || has_device_node(name)) return;
    for (const auto& [context, device] : std::map(devices_)) {
        if (!has_device_node(context->device->dev_name)) device->lose();
    }
    for (auto& holder : on_removal) holder.second();
    release_removed_devices();
}

} // namespace uvrdma::detail::verbs
