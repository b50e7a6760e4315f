#pragma once

#include "loop/handles.hpp"
#include "transport/fabric.hpp"
#include "transport/fences.hpp"
#include "transport/iwarp/context.hpp"
#include "transport/iwarp/deframer.hpp"
#include "transport/iwarp/initiator.hpp"
#include "transport/iwarp/sealed_stream.hpp"
#include "transport/nudger.hpp"

namespace uvrdma::detail::iwarp {

/// An iWARP stream on a TCP socket.
///
/// Its receives are only a size: a message is handed on from where it was read, so one is always posted.
class TcpLink final : public Link, private Pollable {
public:
    static LinkPtr connect(Context& context, const Address& peer, const std::optional<Address>& source,
                           const LinkSettings& settings, LinkEvents& events);
    /// Takes `socket` only if it succeeds.
    static LinkPtr accept(Context& context, Socket& socket, const Address& peer, std::uint64_t stream,
                          const MpaFrame& request, const LinkSettings& settings, LinkEvents& events);

    void destroy() noexcept override;
    const LinkFacts& facts() const override { return facts_; }
    Domain& domain() override { return context_.stags; }
    void hand_to(LinkEvents& events) override { responder_.hand_to(events); }
    void request() override { initiator_->start_connecting(); }
    bool has_reached_peer() const override {
        return initiator_ ? initiator_->has_sent_request() : state_ != State::ended;
    }
    LinkPtr ask_again(const LinkSettings& settings) override;
    std::unique_ptr<Incoming> hear_again() override;
    bool try_make_fence(Work& read) override { return fences_.try_make(read); }
    void post(WorkPtr work) override;
    void push() override;
    void read_now() override;
    std::byte* room_to_send(std::size_t size) override;
    void send_at_once(std::size_t size) override;
    void disconnect() override;
    void keep_sent_data() noexcept override { resets_on_close_ = !sender_.is_drained(); }
    void note_framed_peer(bool has_device) override;
    void note_first_frame(const std::optional<Landmark>& landmark) override { fences_.note_first_frame(landmark); }
    void check_alive() override;

private:
    /// A link only moves down this list, so states are compared by their order.
    enum class State : std::uint8_t {
        opening,  ///< The MPA reply has not been sent or received yet.
        accepted, ///< The MPA reply has been sent, and the owner has not been told yet.
        open,
        draining,  ///< The owner has asked to disconnect, and work is still going out.
        flushing,  ///< All work is with the socket, which has yet to send it.
        shut_down, ///< Nothing more is sent.
        ended,
    };

    TcpLink(Context& context, const Address& peer, std::uint64_t stream, const LinkSettings& settings,
            LinkEvents& events);
    ~TcpLink() = default;

    LinkEvents& events() const { return responder_.events(); }
    void make_initiator(const std::optional<Address>& source, const LinkSettings& settings);
    Socket give_up_socket();
    std::unique_ptr<Watcher> prepare_socket(Socket& socket, std::optional<std::uint8_t> traffic_class);
    void continue_opening();
    void on_acceptance(const Initiator::Opened& opened);
    void start_stream(const Agreement& agreed);
    void poll() override;
    void on_polling_stopped() override { set_spinning(false); }
    void set_spinning(bool is_spinning);
    void watch_socket();
    void on_ready(int status, int events);
    void on_writable();
    template <class Step> void end_on_failure(Step&& step);
    void receive(bool until_empty);
    void feed(Bytes input);
    std::ptrdiff_t send(std::span<const Bytes> parts);
    void on_input_end(std::ptrdiff_t result);
    void transmit();
    void nudge();
    void fail_later(const Error& error);
    void terminate(Fault fault);
    void end(const Error& error);

    Context& context_;
    LinkFacts facts_;
    Socket socket_;
    std::unique_ptr<Watcher> watcher_;
    std::unique_ptr<Initiator> initiator_; ///< On the connecting side, it has the socket until the reply is there.
    std::unique_ptr<SealedStream> sealed_; ///< Null unless it is encrypted.
    Responder responder_;
    Sender sender_;
    Placement placement_;
    Deframer deframer_;
    Fences fences_;
    Nudger nudger_{context_.loop, [this] { nudge(); }};
    Error failure_; ///< It was found inside a call from the owner, who must not be told during that call.
    State state_ = State::opening;
    bool is_plain_;
    bool asks_for_crc_;
    bool has_negotiated_reads_ = false;
    bool is_blocked_ = false;       ///< Output waits until the socket is reported writable.
    bool is_spinning_ = false;      ///< The loop polls it again and again, so its input needs no watcher.
    bool may_have_backlog_ = false; ///< The socket may hold data that the peer has not acknowledged.
    bool was_unanswered_ = false;   ///< What the last keep-alive check found.
    bool resets_on_close_ = true;
};

} // namespace uvrdma::detail::iwarp
