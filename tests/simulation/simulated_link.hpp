#pragma once

#include "simulation/network.hpp"
#include "transport/fences.hpp"

namespace test {

/// A link that holds its owner to every rule of the transport interface, and takes every liberty that it allows.
class SimulatedLink final : public Link {
public:
    struct Home {
        Network& network;
        const Traits& traits;
        Loop& loop;
        SimulatedDomain& domain;
    };

    static Home& home_of(Fabric& fabric);
    static LinkPtr connect(const Home& home, const LinkSettings& settings, LinkEvents& events);

    /// Does one of the things that it could. The link may be gone afterwards.
    bool step();

    /// Whether the owner has been given the message with this number, whole in one record.
    bool has_passed_on(std::size_t number) const { return number < was_whole_.size() && was_whole_[number]; }
    std::uint64_t reads_asked_for() const { return reads_asked_for_; }
    bool has_extra_receives() const { return extra_receives_ != 0; }

    void destroy() noexcept override;
    const LinkFacts& facts() const override { return facts_; }
    Domain& domain() override { return home_.domain; }
    void hand_to(LinkEvents& events) override;
    void request() override;
    LinkPtr ask_again(const LinkSettings& settings) override;
    std::unique_ptr<Incoming> hear_again() override;
    bool wants_registration(WorkKind kind, std::size_t /*size*/) override {
        return facts_.has_device && (kind != WorkKind::read || !home_.traits.is_iwarp);
    }
    void post(WorkPtr work) override;
    void push() override;
    void read_now() override { ++reads_asked_for_; }
    std::byte* room_to_send(std::size_t size) override;
    void send_at_once(std::size_t size) override;
    Loan lend(const Unsent& unsent) override;
    void end_oldest_loan() override;
    std::size_t keep_extra_receives(std::size_t count) override;
    bool has_retired_receives() const override { return retired_ != 0; }
    void disconnect() override;
    void stop_receiving() noexcept override;
    void note_framed_peer(bool has_device) override {
        if (has_device && home_.traits.is_iwarp) fences_.await_first_frame();
    }
    void note_first_frame(const std::optional<Landmark>& landmark) override { fences_.note_first_frame(landmark); }
    bool try_make_fence(Work& read) override { return fences_.try_make(read); }
    void check_alive() override {}

private:
    class Request;

    struct Packet {
        enum class Kind { accept, reject, send, write, read, response, disconnect, reset };
        Kind kind;
        std::string data{};
        std::uint64_t address = 0;
        std::uint32_t key = 0;
        std::size_t size = 0;
        std::optional<AtomicOperands> operands{}; ///< These make a read an atomic.
    };
    using Wire = std::deque<Packet>;

    /// Work that has left, with what its memory held then.
    struct Sent {
        WorkPtr work;
        std::string data;
    };

    /// It is empty for a loan in place, whose registration the owner keeps.
    struct Lent {
        std::vector<std::byte> copy;
        RegistrationPtr registration;
        Bytes window{}; ///< If it is set, this memory is lent, and `copy` shows what it held.
    };

    SimulatedLink(const Home& home, const LinkSettings& settings, LinkEvents& events);
    ~SimulatedLink() = default;

    void leave_wires();
    Loan lend_copy(const Unsent& unsent);
    Loan lend_through_window(Bytes bytes);
    void close_oldest_window(const Work& ending);
    bool announce();
    bool transmit();
    bool take_packet();
    bool respond();
    bool report_receive();
    WorkPtr finish_oldest_sent();
    bool report_completion();
    bool report_read();
    bool report_end();

    void apply_atomic(const Packet& atomic);
    void check_call() const;
    void check_receive_for(const std::string& message);
    void perhaps_run_out_of_memory();
    void note_messages_in(Bytes frame);
    void pass_on_receive();
    void break_off(const Error& why, bool orderly);
    template <class Call> void tell(Call call);

    Home home_;
    LinkEvents* events_;
    LinkFacts facts_;
    RegistrationPtr landmark_;
    Fences fences_;
    std::uint64_t reads_asked_for_ = 0;
    MakeLinksData make_private_data_;
    std::string private_data_;
    std::shared_ptr<Wire> in_ = std::make_shared<Wire>();
    std::shared_ptr<Wire> out_ = std::make_shared<Wire>();

    std::deque<WorkPtr> posted_;
    std::string lone_;
    std::size_t pushed_ = 0;
    std::deque<Sent> sent_;
    std::deque<Lent> lent_;
    std::deque<Lent> ending_;
    std::deque<WorkPtr> reading_;
    std::deque<WorkPtr> read_;
    std::deque<Packet> owed_;
    std::deque<std::string> received_;
    std::optional<Error> end_;

    std::vector<bool> was_whole_; ///< For each message whose first record has been passed on.

    QueuePlan plan_;
    std::size_t extra_receives_ = 0;
    std::size_t retired_ = 0;
    std::size_t reads_outstanding_ = 0;
    bool is_keyless_;
    bool awaits_test_; ///< The first message on the new link of a move is no frame.
    bool has_receive_for_test_ = awaits_test_;
    bool must_announce_ = false;
    bool established_ = false;
    bool heard_ = false;
    bool disconnecting_ = false;
    bool ended_ = false;
    bool in_handler_ = false;
    bool has_thrown_ = false;
};

} // namespace test
