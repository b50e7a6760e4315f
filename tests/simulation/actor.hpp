#pragma once

#include "simulation/heap.hpp"
#include "simulation/seed.hpp"

#include <uvrdma/uvrdma.hpp>

#include <deque>
#include <functional>

namespace test {

using namespace uvrdma;

/// What the actors of one run share.
struct Stage {
    Dice& dice;
    bool stormy;
    unsigned size_bits;
    std::size_t moves_left;
    /// Does something to a whole session, such as destroying it.
    std::function<void()> upset{};
    int depth_in_library = 0;
    /// Each callback holds a copy.
    std::shared_ptr<int> token = std::make_shared<int>();

    /// No callback may run inside `call`.
    template <class Call> void call(Call call) {
        ++depth_in_library;
        call();
        --depth_in_library;
    }
    /// Makes a call to the library, whose allocations may fail. False if it threw for that, and so started nothing.
    template <class Call> static bool survives(const Call& call) {
        try {
            const heap::Exposed exposed;
            call();
            return true;
        } catch (const std::bad_alloc&) {
            return false;
        }
    }
    void on_callback() const { require(depth_in_library == 0, "no callback runs inside a call"); }
};

/// One side of one connection: it makes random calls, also from inside its callbacks, and checks all that it is told.
class Actor {
public:
    Actor(Stage& stage, Session& session);

    void start(const Endpoint& endpoint);
    /// Makes a random call, while the stage has moves left.
    void act();
    /// Takes whatever waits.
    void listen_up();
    void close();
    /// The session has done this.
    void note_closing() { has_closed_ = true; }
    void note_destruction() { is_destroyed_ = true; }

    /// When nothing more can happen without a timer or a call.
    void check_settled() const;
    void check_finished() const;
    /// When the loop has nothing to do.
    void check_no_message_waits() const;
    bool is_open() const { return !is_destroyed_ && endpoint_.is_open(); }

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
    void send();
    void write();
    void read();
    void flush();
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
    void enter_callback() const;
    void enter_completion();
    void improvise();
    bool sees_writes(std::size_t count) const;

    Stage& stage_;
    Session& session_;
    Endpoint endpoint_;
    std::vector<std::byte> memory_;
    Region region_;
    std::optional<RemoteKey> key_; ///< To this side's memory.
    std::optional<Buffer> loan_;   ///< What `recv_into` has been lent.
    std::vector<Message> sent_;
    std::vector<Write> writes_;
    std::size_t received_ = 0;
    std::size_t pending_ = 0;
    std::size_t overtakers_ = 0; ///< Completions that have run while the next message was ready.
    bool is_started_ = false;
    bool is_receiving_ = false;
    bool is_paused_ = false;
    bool has_closed_ = false;
    bool is_over_ = false;
    bool is_destroyed_ = false;
};

} // namespace test
