#pragma once

#include "transport/verbs/device.hpp"
#include "transport/verbs/host_probes.hpp"

#include <map>

namespace uvrdma::detail::verbs {

/// What the ports and links of one session share: its CM channel and its devices.
class Context {
public:
    /// Throws an Error.
    explicit Context(Loop& loop);
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;
    ~Context();

    Loop& loop() const { return loop_; }
    const std::shared_ptr<CmChannel>& channel() const { return channel_; }
    HostProbes& probes() { return probes_; }
    /// Returns the device that `id` is bound to. Throws an Error.
    std::shared_ptr<Device> device_of(const CmId& id);
    void add_locked_memory(LockedMemory& total) const;

    /// Whoever holds an id on a device, but no Device, adds a callback here. All are called when any device is removed.
    std::map<const void*, Callback<void()>> on_removal;

private:
    void on_node_changed(const char* name);
    void forget_device(const Device* device);

    Loop& loop_;
    std::shared_ptr<CmChannel> channel_;
    FolderWatcher node_watcher_;
    HostProbes probes_;
    /// A device is here twice while links go on that were made before the process changed its credentials.
    std::vector<std::shared_ptr<Device>> devices_;
    unsigned session_number_; ///< It tells this session from the process's others.
};

} // namespace uvrdma::detail::verbs
