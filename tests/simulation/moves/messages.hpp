#pragma once

#include "simulation/moves/operations.hpp"

namespace test {

/// Sends and receives plain messages, until both sides have sent their last.
class Messages {
public:
    /// From `on_finished` on, the peer may send calls, and expects them.
    Messages(Side& side, Operations& operations, std::function<void()> on_finished)
        : side_(side), operations_(operations), on_finished_(std::move(on_finished)) {}

    void send();
    /// Sends `count` empty messages, each from the callback of the last.
    void send_steadily(std::size_t count);
    /// Sets or replaces `recv` or `recv_into`.
    void receive();
    void pause();
    void resume();
    /// Takes all that the peer still sends, and sends the last message once there is room.
    void finish();

    bool has_loan() const { return loan_.has_value(); }

private:
    bool try_send();
    void send_last();
    std::optional<std::span<std::byte>> lend(std::size_t size);
    void take_loan_back(const Error& error, std::span<std::byte> message);
    void on_message(std::span<const std::byte> message);
    void check_finished();

    Side& side_;
    Operations& operations_;
    std::function<void()> on_finished_;
    std::optional<Buffer> loan_; ///< What `recv_into` has been lent.
    std::size_t received_ = 0;
    bool is_finishing_ = false;
};

} // namespace test
