#pragma once

// What the library's own layers and bindings use beside the public API. Programs have no use for it.
// Unlike `detail`, it is part of the binary interface, since the coroutines are compiled into the program.

#include <uvrdma/group.hpp>

namespace uvrdma::layering {

/// Gives an endpoint's messages another form: coroutines, a `Stream` or `Calls`. It takes them with `recv`, and hears
/// of room from `drain`. These hooks tell it the rest, so `on_close` stays the user's.
///
/// The endpoint keeps its layer until `on_end` or `on_detached`, in which the layer must drop the user's callbacks.
class UVRDMA_API Layer {
public:
    Layer() = default;
    Layer(const Layer&) = delete;
    Layer& operator=(const Layer&) = delete;
    virtual ~Layer();

    /// The connection has ended, and its last message has been delivered. It may call the user, and `on_close` follows.
    /// Returns whether the program hears of a failure in this way. If nobody does, the log is told.
    virtual bool on_end(const Error& error) = 0;
    /// Takes the place of `on_end` if the session is destroyed, or another layer takes the endpoint.
    virtual void on_detached() noexcept = 0;
    /// This side has begun to close, so no more messages come.
    virtual void on_closing() noexcept {}
    /// The turn that it has asked for, to run user code that may take long. What had arrived by then has been
    /// delivered.
    virtual void run_job() {}
    /// Whether an unreferenced endpoint must keep the loop running for its sake.
    virtual bool needs_loop() const { return false; }
};

/// Lets layers and bindings reach private parts of the public classes.
struct UVRDMA_API LayerAccess {
    /// Makes `layer` the endpoint's only one. If the connection has ended, `on_end` runs soon.
    static void attach(const Endpoint& endpoint, std::shared_ptr<Layer> layer);

    /// From now on, nothing is refused for room. The caller must wait for `drain` instead.
    static void admit_all(const Endpoint& endpoint);
    /// The same for a group.
    static void admit_all(const Group& group);

    /// Bytes that are used in place, but count as the library's own memory. The operation's callback must keep them.
    static Payload kept_by_callback(std::span<const std::byte> bytes) {
        Payload payload;
        payload.owner_ = [bytes] { return bytes; };
        return payload;
    }
};

/// Copies `source` to `target`, which it must not overlap. It is faster than `memcpy` if the target is in no cache.
UVRDMA_API void copy_past_caches(std::byte* target, std::span<const std::byte> source);

} // namespace uvrdma::layering
