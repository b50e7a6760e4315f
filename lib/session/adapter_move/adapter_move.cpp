#include "session/adapter_move/adapter_move.hpp"

#include "session/greeting.hpp"
#include "transport/choice.hpp"

namespace uvrdma::detail {

Fabric& AdapterMove::adapters() const {
    return session().fabrics().get(adapters_transport());
}

LinkSettings AdapterMove::make_settings(MakeLinksData make_data) const {
    const ReceivePlan receives = adapters().frame_receives();
    const auto make_hello = [this, receives, make_data = std::move(make_data)](const LinkFacts& link) {
        protocol::Hello hello = make_basic_hello(options(), receives, link);
        hello.has_secret = true; // so that a listener which knows no moves denies it, and does not take it for a client
        hello.is_invited = true;
        hello.data = make_data(link);
        return protocol::encode(hello);
    };
    LinkSettings settings = make_link_settings(options(), receives, make_hello);
    settings.is_for_move = true;
    return settings;
}

void AdapterMove::send_test(Trial& trial, Bytes peers_hello) {
    const std::size_t frame_size = protocol::decode_hello(peers_hello).value_or(protocol::Hello()).frame_size;
    const LinkFacts& link = trial.link->facts();
    if (link.max_reads == 0) throw protocol_error("allows no reads");
    trial.has_sent_test = true;
    trial.link.send(std::string(std::min(frame_size, link.max_head), '\0'));
}

Move::Result AdapterMove::move_to(Trial& trial) {
    return {.link = std::move(trial.link.link), .notes = std::move(trial.link.notes)};
}

} // namespace uvrdma::detail
