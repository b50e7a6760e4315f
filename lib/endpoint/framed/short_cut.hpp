#pragma once

#include "endpoint/framed/framer.hpp"
#include "endpoint/framed/inbox.hpp"
#include "endpoint/traffic.hpp"

namespace uvrdma::detail {

/// The path of a small message, in or out, while nothing else is under way on a framed channel. Latency and the
/// message rate are decided here, so it is all inline. Each `try_` call returns false, and has changed nothing, if the
/// message needs more.
class ShortCut {
public:
    ShortCut(Framer& framer, Inbox& inbox, Traffic& traffic) : framer_(framer), inbox_(inbox), traffic_(traffic) {}

    /// Hands `message` to the link as a frame of its own.
    bool try_send(Bytes message) {
        if (!framer_.try_send_alone(message)) return false;
        framer_.expect_more(true);
        traffic_.count_sent(message.size());
        return true;
    }

    /// Packs `message` behind one that has just been packed.
    bool try_pack_next(Bytes message) {
        if (!framer_.try_add_to_open_frame(message)) return false;
        traffic_.count_sent(message.size());
        return true;
    }

    /// Takes a frame that has one message and no flag.
    bool try_receive(Bytes frame) {
        using namespace protocol;
        if (frame.size() < first_body_offset || FrameHeader::decode(frame.data()).flags != 0) return false;
        const auto record = RecordHeader::decode(frame.data() + frame_header_size);
        const Bytes message = frame.subspan(first_body_offset);
        if (record.type != RecordType::message || record.size != message.size()) return false;
        if (!framer_.credits.own_receives.has_unused() || !inbox_.try_add_message(message)) return false;
        framer_.credits.apply_checked(FrameHeader::decode(frame.data()));
        return true;
    }

    bool has_messages() const { return !inbox_.is_empty(); }
    BlockPtr take_message() { return inbox_.take_small_message(); }

    /// Ends a run of the connection, unless a message or a grant of credit is still waiting.
    bool try_end_run() {
        if (!inbox_.is_empty() || framer_.owes_credit()) return false;
        framer_.expect_more(false);
        return true;
    }

private:
    Framer& framer_;
    Inbox& inbox_;
    Traffic& traffic_;
};

} // namespace uvrdma::detail
