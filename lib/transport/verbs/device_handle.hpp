#pragma once

#include <infiniband/verbs.h>

#include <memory>

namespace uvrdma::detail::verbs {

/// An open device, ready for queues.
///
/// librdmacm opens each device once, and never again. This uses that context, unless the process is locked out of
/// it; then it opens one of its own.
class DeviceHandle {
public:
    /// Throws an Error.
    explicit DeviceHandle(ibv_context* shared);
    DeviceHandle(const DeviceHandle&) = delete;
    DeviceHandle& operator=(const DeviceHandle&) = delete;
    ~DeviceHandle();

    ibv_context* get() const { return context_; }

    /// Lets the kernel finish removing the machine's last device, which librdmacm would keep open for good.
    /// The caller must still hold an id on it. It does nothing for another device, or while a handle uses this one.
    static void release_if_last_device(ibv_context* shared);

private:
    std::unique_ptr<ibv_context, int (*)(ibv_context*)> own_{nullptr, ibv_close_device};
    ibv_context* context_;
};

} // namespace uvrdma::detail::verbs
