#pragma once

#include "simulation/moves/payloads.hpp"

#include <map>

namespace test {

/// The manual's promise: at most so many completions run while a message is ready.
constexpr std::size_t max_overtakers = 512;

/// Starts the operations of one side, and checks what all kinds have in common: which are admitted and which refused,
/// and how and when each calls back.
class Operations {
public:
    enum class Kind { send, write, read, atomic, flush, read_out_of_range };

    struct Plan {
        Kind kind;
        Held held{};
        std::optional<std::size_t> notice_size{}; ///< For `write_and_notify`.
        /// Runs in the callback. If there is none, or it returns false, random moves follow.
        std::function<bool(const Error&)> then{};
    };

    explicit Operations(Side& side) : side_(side) {}

    /// Has `call` start an operation with a callback. Returns whether it was admitted.
    bool start(Plan plan, const std::function<void(Completion)>& call);
    /// The same for a send or a write of `bytes`, which come in any form, and perhaps with no callback.
    bool hand_over(Plan plan, std::string bytes, const std::function<void(Parts, Completion)>& call);
    void flush(std::function<bool(const Error&)> then = {});
    /// `then` runs only if the endpoint is still open.
    void drain(std::function<void()> then = {});

    bool awaits_callback() const { return !pending_.empty() || drains_ != 0; }
    bool awaits_memory_operation() const;
    void check_nothing_is_due() const;

private:
    enum class Fate { admitted, closed, out_of_range, lacks_room, lacks_memory };

    struct Pending {
        Plan plan;
        Fate fate;
        std::uint64_t began;
        std::uint64_t last_round;
    };

    std::size_t look_at_queue();
    bool start_without_callback(const Plan& plan, const std::function<void()>& call);
    void note_admission(const Plan& plan, std::optional<QueueModel::Id> id);
    Fate explain_refusal(const Plan& plan, QueueModel::Id id, bool lacked_memory);
    void on_completion(QueueModel::Id id, const Error& error);
    void check_result(const Pending& operation, const Error& error);
    void count_overtaker();

    Side& side_;
    std::map<QueueModel::Id, Pending> pending_;
    QueueModel::Id last_id_ = 0;
    std::size_t drains_ = 0;
    std::size_t overtakers_ = 0;  ///< Completions that have run while the next message was ready.
    std::uint64_t overtaken_ = 0; ///< The number of that message.
};

} // namespace test
