#pragma once

#include "simulation/player.hpp"

namespace test {

/// A player that sends, writes and reads.
class Actor final : public Player {
public:
    Actor(Stage& stage, Session& session);

    void start(const Endpoint& endpoint) override;
    void act() override;
    void listen_up() override;
    void check_settled() const override;
    void check_nothing_is_due() const override;
    bool awaits_callback() const override { return pending_ != 0; }

    Actor* peer = nullptr;

private:
    using Parts = Gather<std::vector<Payload>, false>;

    struct Message {
        std::size_t size;
        std::size_t writes_before;
    };
    struct Write {
        std::size_t offset;
        std::size_t size;
    };

    bool can_start() const { return endpoint_.queued_bytes() < Options().max_queued_bytes && endpoint_.is_open(); }
    void close();
    void send();
    void write();
    void read();
    void flush();
    void check_flushed_messages() const;
    void receive();
    void chain(std::size_t length, bool is_refused);
    bool launch(bool has_callback, const std::function<void()>& call);
    bool has_ready_message() const;
    /// `start` gets the bytes in one part or several.
    bool hand_over(std::size_t size, std::uint64_t seed, const std::function<void(Parts, Completion)>& start);
    Payload make_part(std::string_view bytes, bool may_lend);
    std::vector<Segment> cut_into_segments(std::size_t size);
    void write_many(std::size_t offset, std::size_t size);
    std::optional<std::span<std::byte>> lend(std::size_t size);
    void take_loan_back(const Error& error, std::span<std::byte> message);
    Completion completion(bool is_admitted, std::function<void()> on_success = {});
    void on_message(std::span<const std::byte> message);
    void on_close(const Error& error);
    void enter_completion();
    bool sees_writes(std::size_t count) const;

    Session& session_;
    std::vector<std::byte> memory_;
    Region region_;
    std::optional<RemoteKey> key_; ///< To this side's memory.
    std::optional<Buffer> loan_;   ///< What `recv_into` has been lent.
    std::vector<Message> sent_;
    std::vector<Write> writes_;
    std::size_t received_ = 0;
    std::size_t flushed_ = 0; ///< The messages that a flush has confirmed.
    std::size_t pending_ = 0;
    std::size_t overtakers_ = 0; ///< Completions that have run while the next message was ready.
    bool is_receiving_ = false;
    bool is_paused_ = false;
};

} // namespace test
