#pragma once

#include <uvrdma/endpoint.hpp>

namespace uvrdma {

namespace detail {
class GroupMember;
} // namespace detail

/// A handle to the membership of a multicast group, which `Session::join` makes. The rules of `Endpoint` handles apply.
/// Messages may be lost, doubled or reordered. A member also receives the messages that it sends.
class UVRDMA_API Group {
public:
    /// A handle to nothing. It can be assigned to, left and asked `is_open`; other calls throw `Error`.
    Group() noexcept = default;

    /// Calls `joined` once messages can reach this member, or with the reason why they will not.
    /// You need not wait for it, because earlier sends are queued.
    void on_join(Completion joined) const;

    /// Sends a copy of `message` to the group. `done` means that it has been handed to the transport.
    /// A message over `max_size()` fails with `std::errc::message_size`.
    /// If a send fails and has no callback, this member leaves the group.
    void send(Payload message, Completion done = {}) const;
    /// Sends a copy of the `size` bytes at `data`.
    template <class...> void send(detail::BytePointer data, detail::ByteSize<> size, Completion done = {}) const {
        send(Payload(data.value, size.value), std::move(done));
    }
    /// Calls `done` once the queue is at most half full. The rules of `Endpoint::drain` apply.
    void drain(Completion done) const;
    /// Delivers each message with its sender, as `host:number`. The number tells one host's senders apart.
    /// Throws `Error` for a send-only member.
    void recv(Callback<void(Buffer, const std::string& sender)> on_message) const;

    /// Stops delivery, sends what is queued, then leaves the group. It gives up on the queue after 10 s.
    void leave() const;
    /// Sets the group's last callback. Its error is empty after `leave`.
    /// The callback runs even if you set it after the membership has ended.
    void on_close(Completion closed) const;

    /// Lets `uv_run` return although this member is in the group. The rules of `Endpoint::unref` apply.
    void unref() const;
    /// Undoes `unref`.
    void ref() const;

    /// Whether sends are still accepted.
    bool is_open() const noexcept;
    /// The size of the largest message that can be sent.
    std::size_t max_size() const;
    /// What carries the messages: `Transport::verbs`, or `Transport::software` for UDP.
    Transport transport() const;
    /// Why `join` did not use verbs. It is empty if `join` used verbs, or was not free to choose.
    std::string fallback_reason() const;

    /// @cond
    template <class...>
    void send(...) const
        UVRDMA_REFUSE("use send(data) or send(data, [](const uvrdma::Error&) { ... }). " UVRDMA_ABOUT_DATA);
    /// @endcond

private:
    friend struct detail::Internals;
    std::shared_ptr<detail::GroupMember> member_;
};

} // namespace uvrdma
