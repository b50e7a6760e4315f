#include "session/adapter_move/adapter_move.hpp"

#include "session/greeting.hpp"
#include "transport/choice.hpp"

namespace uvrdma::detail {

Fabric& AdapterMove::adapters() const {
    return session().fabrics().get(adapters_transport());
}

LinkSettings AdapterMove::make_settings(Trial& trial, MakeLinksData make_data) const {
    trial.frame_queues = adapters().plan_frame_queues();
    const auto make_hello = [this, &trial, make_data = std::move(make_data)](const LinkFacts& link) {
        protocol::Hello hello = make_basic_hello(options(), trial.frame_queues, link);
        hello.has_secret = true; // so that a listener which knows no moves denies it, and does not take it for a client
        hello.is_invited = true;
        hello.data = make_data(link);
        return protocol::encode(hello);
    };
    LinkSettings settings = make_link_settings(options(), trial.frame_queues, make_hello);
    settings.is_for_move = true;
    return settings;
}

void AdapterMove::send_test(Trial& trial) {
    static constexpr std::array<std::byte, move_test_size> zeros{};
    if (trial.link->facts().max_reads == 0) throw protocol_error("allows no reads");
    trial.has_sent_test = true;
    trial.link.send_in_place(zeros);
}

Move::Result AdapterMove::move_to(Trial& trial) {
    return {
        .link = std::move(trial.link.link), .notes = std::move(trial.link.notes), .frame_queues = trial.frame_queues};
}

} // namespace uvrdma::detail
