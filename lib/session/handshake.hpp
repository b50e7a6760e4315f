#pragma once

#include "endpoint/connection.hpp"
#include "protocol/proof.hpp"
#include "session/adapter_move/adapter_move.hpp"
#include "session/rejection.hpp"
#include "transport/choice.hpp"

namespace uvrdma::detail {

/// One side's steps from a request to an open connection, on any transport. It talks only through links, and leaves
/// time to its owner. doc/architecture.md draws the steps.
///
/// With a secret, a first link on which no key works carries the proof. The hellos then travel with a second link,
/// which a server takes in a second handshake, since its application chooses the session in between.
///
/// Calls throw an Error, after which it can only be asked what has happened, and be destroyed.
class Handshake {
public:
    enum class Progress : std::uint8_t {
        under_way,
        needs_user_data, ///< Keys can be made now, and `set_user_data` must follow.
        has_proof,       ///< The client has proven the secret, and `take_proof` must follow.
        has_ended,       ///< That client has left for its second link.
        has_agreed,      ///< `open` must follow.
    };

    /// `wake` has `advance` called from the loop.
    Handshake(SessionCore& session, std::shared_ptr<const Options> options, Callback<void()> wake);
    Handshake(const Handshake&) = delete;
    Handshake& operator=(const Handshake&) = delete;
    ~Handshake();

    // One of these three starts it. After an Error, the server can still reject `incoming`.
    /// If `user_data` is null, `set_user_data` gives it later, and it may then hold keys.
    void connect(const Route& route, const AdapterMove::ClientsSetting& client, std::optional<std::string> user_data);
    /// `name` is the client's address for the user.
    void accept(Incoming& incoming, std::shared_ptr<const Address> name, std::string_view user_data,
                AdapterMove::ServersSetting server);
    /// For the first request of a client with a secret.
    void ask_for_proof(Incoming& incoming);

    /// Takes the steps that can be taken now.
    Progress advance();
    /// Time is up, so the next `advance` leaves out what is only for speed.
    void hurry() { is_hurried_ = true; }
    /// Whether it waits for other handshakes of this side, and not for its peer.
    bool waits_for_turn() const { return move_ && move_->waits_for_turn(); }
    /// Grows with each step.
    unsigned step_count() const { return step_count_; }

    KeyHolder key_holder() const { return {link_->domain(), link_->facts().serial}; }
    const SessionCore& session() const { return session_; }
    void set_user_data(std::string user_data) { user_data_ = std::move(user_data); }

    struct Proven {
        std::shared_ptr<protocol::Proof> proof;
        /// The client's second request. If that is null, it is still to come, and this handshake goes on meanwhile.
        std::unique_ptr<Incoming> incoming;
    };
    Proven take_proof();

    std::shared_ptr<Connection> open();

    Description& description() { return terms_.description; }
    /// Whether the listener's host has the request, so that only its answer is missing.
    bool has_reached_peer() const { return has_reached_peer_ || (link_.link && link_->has_reached_peer()); }
    /// Whether the listener has refused in a way that another route would only hide.
    bool is_refused_for_good() const { return is_refused_for_good_; }

private:
    enum class Step : std::uint8_t {
        preparing,        ///< A client waits for the link to know its device, and then for the user's data.
        asking_for_proof, ///< It waits for the answer to its first request.
        proving,
        proven,  ///< A server's first link has done its part.
        leaving, ///< It stays until the client has heard all, and hangs up.
        asking,  ///< A client waits for the answer that has the server's hello.
        accepting,
        moving_to_adapter,
        moving_to_memory,
        awaiting_frame, ///< The client's first frame shows a server that it is really there.
        agreed,
    };

    bool is_client() const { return !terms_.description.was_accepted; }
    bool is_framed() const { return options_.protocol == Protocol::framed; }
    void reserve_budget();
    void decide_on_adapter(const Route& route);
    LinkSettings make_settings(MakeLinksData make_private_data) const;
    LinkSettings make_keyless_settings(MakeLinksData make_private_data) const;
    std::string make_hello(const LinkFacts& link) const;
    std::string make_first_request(const LinkFacts& link);
    std::string ends_of(const LinkFacts& link) const;

    bool take_step();
    bool try_request();
    bool try_start_proof();
    bool try_advance_proof();
    void ask_for_second_link();
    void refuse_if_rejected();
    bool try_take_answer();
    bool try_advance_move();
    void apply_peers_hello(Bytes private_data);
    void apply_limits(const protocol::Hello& peers_hello);
    void start_move_to_adapter();
    void start_move_to_memory();
    Move::Parts make_move_parts(MoveTurns& turns);
    void finish_move(Move::Result moved);
    void note_obstacle(const std::string& obstacle);
    [[noreturn]] void refuse(const Rejection& rejection);

    SessionCore& session_;
    Terms terms_;
    const Options& options_ = *terms_.options;
    Fabric* fabric_ = nullptr;
    std::optional<std::string> user_data_;
    AdapterMove::ClientsSetting as_client_;
    AdapterMove::ServersSetting as_server_;
    std::string request_; ///< The private data that the client has asked with.
    EarlyLink link_;
    std::unique_ptr<Move> move_;
    Step step_ = Step::preparing;
    unsigned step_count_ = 0;
    bool offers_adapter_ = false;
    bool has_moved_ = false;
    bool is_hurried_ = false;
    bool has_reached_peer_ = false;
    bool is_refused_for_good_ = false;

    // Only with a secret.
    std::string nonce_;
    std::shared_ptr<protocol::Proof> proof_;
    std::shared_ptr<Tls> tls_; ///< That of the proof, which a server has from its first handshake.
};

} // namespace uvrdma::detail
