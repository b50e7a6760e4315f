#pragma once

#include "transport/iwarp/mpa.hpp"
#include "transport/iwarp/sender.hpp"

namespace uvrdma::detail::iwarp {

/// The receiving half of DDP and RDMAP: checks each segment's header, says where its payload belongs, and acts on
/// finished messages. Its calls throw a Violation or Denied if the peer broke the rules, and an Error for its
/// Terminate.
class Placement {
public:
    struct Settings {
        std::size_t receive_size = 0;
        std::uint64_t stream = 0;
        /// The first message is to be this signal, and is not passed on.
        ReadySignal awaited = ReadySignal::none;
    };

    Placement(Responder& responder, const Sender& sender) : responder_(responder), sender_(sender) {}

    Settings settings;

    /// Starts a segment. `start` is the beginning of its FPDU: the header, and as much of the payload as is there.
    /// Returns where the rest of the payload goes.
    MutableBytes begin(Bytes start);
    /// Throws if that memory has been revoked. It must be called before each later step of filling it in.
    void check_target() const { check_not_revoked(target_, WorkKind::write); }
    /// `rest` is where the rest of the payload goes. If the link's owner has by now a place for a message that is
    /// being collected, this moves it there. Returns where the rest goes then.
    MutableBytes redirect(MutableBytes rest) { return assembly_ && !rest.empty() ? redirect_send(rest) : rest; }
    /// Acts on the segment, all of which has arrived.
    void end();

    /// Returns the headers of the current segment, for a Terminate to quote.
    Bytes headers_to_quote() const { return {quote_.data(), quote_size_}; }
    /// Returns whether the link's owner has asked to run since the last call.
    bool take_owner_wants_to_run() { return std::exchange(owner_wants_to_run_, false); }
    bool is_between_messages() const { return queues_[send_queue].offset == 0; }
    bool has_had_message() const { return queues_[send_queue].msn != 1; }

private:
    struct QueueState {
        std::uint32_t msn = 1;
        std::size_t offset = 0;
    };

    void check_header() const;
    void check_ready_signal();
    MutableBytes begin_write();
    MutableBytes begin_response();
    MutableBytes begin_send(Bytes payload);
    std::optional<MutableBytes> place_directly(Bytes payload);
    MutableBytes redirect_send(MutableBytes rest);
    MutableBytes begin_untagged(Bytes payload);
    Fault received_fault() const;
    void end_send();
    void end_read_request();
    void end_atomic_request();
    void end_atomic_response();

    Responder& responder_;
    const Sender& sender_;
    SegmentHeader header_;
    std::size_t payload_size_ = 0;
    std::array<QueueState, 4> queues_;
    std::shared_ptr<const Exposure> target_; ///< The memory that the current segment writes to.
    BlockPtr assembly_;                      ///< Collects a send or a Terminate that arrives in pieces.
    Bytes message_;                          ///< What `on_receive` will be given.
    std::size_t placed_ = 0;                 ///< How much more of that message went to the owner's direct target.
    std::array<std::byte, AtomicRequest::encoded_size> request_{};
    std::array<std::byte, AtomicResponse::encoded_size> atomic_response_{};
    std::array<std::byte, length_size + untagged_header_size + ReadRequest::encoded_size> quote_{};
    std::size_t quote_size_ = 0;
    bool is_ready_signal_ = false;
    bool owner_wants_to_run_ = false;
};

} // namespace uvrdma::detail::iwarp
