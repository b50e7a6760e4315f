#include "transport/verbs/context.hpp"

#include "loop/standard_descriptors.hpp"
#include "transport/verbs/device_faults.hpp"

namespace uvrdma::detail::verbs {
namespace {

/// Counting from the process id spreads the sessions of different processes too.
unsigned next_session_number() {
    static std::atomic<unsigned> count;
    return static_cast<unsigned>(getpid()) + count++;
}

} // namespace

Context::Context(Loop& loop)
    : loop_(loop), channel_(std::make_shared<CmChannel>()),
      node_watcher_(loop, [this](const char* name, int, int) { on_node_changed(name); }), probes_(loop, channel_),
      session_number_(next_session_number()) {
    node_watcher_.watch(device_node_folder);
    channel_->watch(loop);
    // Before Linux 5.12, a fork would take registered pages away from under the device.
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED) ibv_fork_init();
}

Context::~Context() {
    channel_->stop_watching();
    for (const auto& device : devices_) device->shut_down();
}

std::shared_ptr<Device> Context::device_of(const CmId& id) {
    for (const auto& device : std::vector(devices_)) {
        if (!device->carries(id)) continue;
        if (device->is_usable()) return device;
        device->retire_if_unused();
    }
    const StandardDescriptorGuard guard;
    node_watcher_.watch(device_node_folder); // in case there was no descriptor for it before
    return devices_.emplace_back(std::make_shared<Device>(loop_, channel_, id, session_number_,
                                                          [this](const Device* lost) { forget_device(lost); }));
}

void Context::add_locked_memory(LockedMemory& total) const {
    for (const auto& device : devices_) device->add_locked_memory(total);
}

void Context::forget_device(const Device* device) {
    std::erase_if(devices_, [device](const auto& kept) { return kept.get() == device; });
}

// rxe and siw send no event when they are removed: the kernel only takes their node away, and waits for us to leave.
void Context::on_node_changed(const char* name) {
    if (!name || has_device_node(name)) return;
    for (const auto& device : std::vector(devices_)) {
        if (!has_device_node(device->context()->device->dev_name)) device->end_as_lost();
    }
    probes_.clear();
    for (auto& [holder, notify] : on_removal) notify();
    release_removed_devices();
}

} // namespace uvrdma::detail::verbs
