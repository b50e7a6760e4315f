#pragma once

// A move from the software transport to an adapter. The server names its adapters' addresses, and the client asks for a
// new link at each, with overlap. It takes the first on which a full packet has gone both ways.

#include "session/adapter_move/invitation.hpp"
#include "session/adapter_move/switchboard.hpp"
#include "session/session_core.hpp"
#include "transport/move.hpp"

namespace uvrdma::detail {

/// What the two sides have in common.
class AdapterMove : public Move {
public:
    struct Setting {
        SessionCore& session;
        const Options& options;
        std::shared_ptr<Tls> tls; ///< That of the proof, if there is a secret.
    };

    struct ClientsSetting {
        std::optional<Address> source;
        std::chrono::milliseconds deadline{}; ///< That of the whole connect.
    };

    struct ServersSetting {
        std::shared_ptr<Switchboard> switchboard;
        bool has_given_keys = false;
        bool may_share_memory = false; ///< Then only the address that the client has called is named.
    };

protected:
    /// A new link, and how far it has come.
    struct Trial {
        explicit Trial(const AdapterMove& move) : link([&move] { move.wake(); }, max_early_frames) {}

        EarlyLink link;
        QueuePlan frame_queues;
        bool has_sent_test = false;
    };

    AdapterMove(const Parts& parts, Setting setting) : Move(parts), setting_(std::move(setting)) {}

    SessionCore& session() const { return setting_.session; }
    const Options& options() const { return setting_.options; }
    const Tls* tls() const { return setting_.tls.get(); }

    /// Throws an Error if the session has no adapter.
    Fabric& adapters() const;
    /// Plans the trial's link. `make_data` gives the data of its hello.
    LinkSettings make_settings(Trial& trial, MakeLinksData make_data) const;
    /// Sends a packet of the largest size, since a network may carry a handshake and yet drop large packets.
    static void send_test(Trial& trial);
    static Result move_to(Trial& trial);

private:
    Setting setting_;
};

std::unique_ptr<Move> start_adapter_move(const Move::Parts& parts, AdapterMove::Setting setting,
                                         AdapterMove::ClientsSetting as_client);
std::unique_ptr<Move> start_adapter_move(const Move::Parts& parts, AdapterMove::Setting setting,
                                         AdapterMove::ServersSetting as_server);

} // namespace uvrdma::detail
