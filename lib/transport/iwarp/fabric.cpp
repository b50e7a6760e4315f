#include "transport/iwarp/fabric.hpp"

#include "transport/iwarp/tcp_incoming.hpp"
#include "transport/iwarp/tcp_link.hpp"
#include "transport/iwarp/tcp_port.hpp"
#include "transport/iwarp/udp_group.hpp"

namespace uvrdma::detail::iwarp {
namespace {

// A frame is one segment, and receives cost nothing here.
constexpr std::size_t frame_size = round_down_to_words(max_segment_size - untagged_header_size);
constexpr std::size_t frame_receive_count = 256;

class TcpFabric final : public Fabric {
public:
    TcpFabric(Loop& loop, const SessionOptions& options) : context_(loop, options.keep_alive_timeout) {}

    Context& context() { return context_; }

    Transport transport() const override { return Transport::software; }
    QueuePlan plan_frame_queues() const override { return {frame_size, frame_receive_count, frame_receive_count}; }

    std::unique_ptr<Port> listen(const PortSettings& settings, PortEvents& events) override {
        return std::make_unique<TcpPort>(context_.loop, settings, events);
    }

    LinkPtr connect(const Address& peer, const std::optional<Address>& source, const LinkSettings& settings,
                    LinkEvents& events) override {
        return TcpLink::connect(context_, peer, source, settings, events);
    }

    std::unique_ptr<GroupLink> join(const GroupSettings& settings, GroupEvents& events) override {
        return std::make_unique<UdpGroup>(context_.loop, settings, events);
    }

private:
    Context context_;
};

} // namespace

KeyHolder TcpIncoming::key_holder(Fabric& fabric) {
    return {static_cast<TcpFabric&>(fabric).context().stags, stream_};
}

LinkPtr TcpIncoming::accept(Fabric& fabric, const LinkSettings& settings, LinkEvents& events) {
    return TcpLink::accept(static_cast<TcpFabric&>(fabric).context(), socket_, peer_, stream_, request_, settings,
                           events);
}

void TcpIncoming::reject(Bytes private_data) {
    MpaFrame reply = make_reply(request_, false, private_data);
    reply.rejected = true;
    if (!socket_) return;
    Socket closing = std::move(socket_);
    closing.send(as_bytes(encode(reply)));
}

std::unique_ptr<Fabric> make_fabric(Loop& loop, const SessionOptions& options) {
    return std::make_unique<TcpFabric>(loop, options);
}

} // namespace uvrdma::detail::iwarp
