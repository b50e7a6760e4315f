#include "session/handshake.hpp"

#include "loop/random_bytes.hpp"
#include "session/greeting.hpp"

namespace uvrdma::detail {
namespace {

using protocol::Hello;
using protocol::Proof;

// A plain peer is held back only by its link.
constexpr std::size_t max_early_plain_messages = 65'536;

constexpr QueuePlan queues_for_proof{.receive_size = protocol::max_proof_message,
                                     .receives = protocol::min_receives,
                                     .max_receives = protocol::min_receives,
                                     .is_small = true};

Error other_ends_error() {
    return {std::errc::permission_denied,
            "permission denied: the two sides see different addresses, so a relay or address translation is between "
            "them, and an adapter's traffic cannot be encrypted"};
}

} // namespace

Handshake::Handshake(SessionCore& session, std::shared_ptr<const Options> options, Callback<void()> wake)
    : session_(session), terms_{std::move(options), Budget::Lease(session.budget(), Need::essential)},
      link_(std::move(wake), is_framed() ? max_early_frames : max_early_plain_messages) {}

Handshake::~Handshake() {
    if (!nonce_.empty()) session_.secret()->forget_request(nonce_);
}

void Handshake::connect(const Route& route, const AdapterMove::ClientsSetting& client,
                        std::optional<std::string> user_data) {
    terms_.description.transport = route.transport;
    terms_.description.link.peer = route.address;
    user_data_ = std::move(user_data);
    as_client_ = client;
    decide_on_adapter(route);
    fabric_ = &session_.fabrics().get(route.transport);
    terms_.frame_queues = fabric_->plan_frame_queues();
    reserve_budget();

    const bool has_secret = session_.secret() != nullptr;
    const auto make_request = [this, has_secret](const LinkFacts& link) {
        link_.wake(); // the owner may want to know that it has reached the peer
        return has_secret ? make_first_request(link) : make_hello(link);
    };
    LinkSettings settings = has_secret ? make_keyless_settings(make_request) : make_settings(make_request);
    settings.awaits_request = !user_data_;
    if (user_data_) step_ = has_secret ? Step::asking_for_proof : Step::asking;
    // On a device, the user's port is for the second link.
    const std::optional<Address>& source = client.source;
    const bool saves_port = source && has_secret && route.transport != fallback_transport();
    link_.link = fabric_->connect(route.address, saves_port ? source->with_port(0) : source, settings, link_);
}

void Handshake::accept(Incoming& incoming, std::shared_ptr<const Address> name, std::string_view user_data,
                       AdapterMove::ServersSetting server) {
    const std::optional<Hello> hello = protocol::decode_hello(incoming.private_data());
    offers_adapter_ = is_framed() && options_.transport == Transport::automatic && hello && hello->offers_adapter;
    as_server_ = std::move(server);
    tls_ = incoming.tls();
    terms_.description.was_accepted = true;
    terms_.description.transport = incoming.transport();
    terms_.peers_name = std::move(name);
    user_data_ = user_data;
    fabric_ = &session_.fabrics().get(incoming.transport());
    terms_.frame_queues = fabric_->plan_frame_queues();
    reserve_budget();

    LinkSettings settings = make_settings([this](const LinkFacts& link) { return make_hello(link); });
    settings.asks_for_crc = server_asks_for_crc(options_, incoming.peer(), incoming.private_data());
    request_ = as_string(incoming.private_data());
    step_ = Step::accepting;
    link_.link = incoming.accept(*fabric_, settings, link_);
}

void Handshake::ask_for_proof(Incoming& incoming) {
    terms_.description.was_accepted = true;
    request_ = as_string(incoming.private_data());
    const auto make_acceptance = [](const LinkFacts& link) { return protocol::make_first_acceptance(link.has_device); };
    step_ = Step::proving;
    link_.link =
        incoming.accept(session_.fabrics().get(incoming.transport()), make_keyless_settings(make_acceptance), link_);
}

void Handshake::reserve_budget() {
    const std::size_t window = is_framed() ? protocol::min_window : options_.receive_size * options_.receive_count;
    if (terms_.lease.try_resize(window)) return;
    throw Error(std::errc::no_buffer_space, "the receive budget of " + describe_size(session_.budget().limit()) +
                                                " is used up: raise SessionOptions::receive_budget");
}

/// The race has tried the adapters first, so their transport is set up unless the session has none to use.
void Handshake::decide_on_adapter(const Route& route) {
    const bool is_free = is_framed() && options_.transport == Transport::automatic;
    const bool is_worth_it = route.transport != adapters_transport() &&
                             !find_transport(adapters_transport())->why_not_connect_to(route.address);
    if (!is_free || !is_worth_it || !session_.fabrics().find(adapters_transport())) return;
    offers_adapter_ = user_data_.has_value();
    if (!offers_adapter_) note_obstacle("no move to an adapter: the private data may hold keys for this link");
}

LinkSettings Handshake::make_settings(MakeLinksData make_private_data) const {
    return make_link_settings(options_, terms_.frame_queues, std::move(make_private_data));
}

LinkSettings Handshake::make_keyless_settings(MakeLinksData make_private_data) const {
    return {.options = options_,
            .queues = queues_for_proof,
            .make_private_data = std::move(make_private_data),
            .is_keyless = true};
}

/// On the plain protocol, the user's data goes alone.
std::string Handshake::make_hello(const LinkFacts& link) const {
    if (!is_framed()) return user_data_.value_or("");
    Hello hello = make_basic_hello(options_, terms_.frame_queues, link);
    hello.offers_move = offers_move(options_, fabric_->transport(), link);
    hello.offers_adapter = offers_adapter_;
    hello.data = user_data_.value_or("");
    return protocol::encode(hello);
}

std::string Handshake::make_first_request(const LinkFacts& link) {
    Secret& secret = *session_.secret();
    if (nonce_.empty()) nonce_ = as_string(random_number<std::array<std::byte, protocol::mark_size>>());
    secret.note_request(nonce_, link.local);
    request_ = protocol::make_first_request(secret.key(), nonce_, link.has_device);
    return request_;
}

std::string Handshake::ends_of(const LinkFacts& link) const {
    return is_client() ? describe_ends(link.local, terms_.description.link.peer) : describe_ends(link.peer, link.local);
}

Handshake::Progress Handshake::advance() {
    while (take_step()) ++step_count_;
    const EarlyLink::Notes& notes = link_.notes;
    // What has arrived whole is delivered, and so is a plain peer's hang-up.
    const bool can_open = notes.end ? !notes.arrivals.empty() || !is_framed() : notes.unfinished_work == 0;
    if (step_ == Step::agreed && can_open) return Progress::has_agreed;
    if (step_ == Step::proven) return Progress::has_proof;
    if (notes.end && step_ == Step::leaving) {
        if (!proof_->sees_same_ends()) throw other_ends_error();
        return Progress::has_ended;
    }
    if (notes.end && !(move_ && move_->has_left_first_link())) {
        throw *notes.end ? Error(*notes.end) : disconnected_in_handshake_error();
    }
    return step_ == Step::preparing && notes.is_ready_to_request ? Progress::needs_user_data : Progress::under_way;
}

/// Returns whether it has taken one.
bool Handshake::take_step() {
    switch (step_) {
    case Step::preparing: return try_request();
    case Step::asking_for_proof: return try_start_proof();
    case Step::proving:
    case Step::leaving: return try_advance_proof();
    case Step::asking:
    case Step::accepting: return try_take_answer();
    case Step::moving_to_adapter:
    case Step::moving_to_memory: return try_advance_move();
    case Step::awaiting_frame:
        if (link_.notes.arrivals.empty()) return false;
        step_ = Step::agreed;
        return true;
    default: return false;
    }
}

bool Handshake::try_request() {
    if (!user_data_ || link_.notes.end) return false;
    step_ = session_.secret() ? Step::asking_for_proof : Step::asking;
    link_->request();
    return true;
}

bool Handshake::try_start_proof() {
    refuse_if_rejected();
    const std::optional<std::string>& acceptance = link_.notes.acceptance;
    if (!acceptance) return false;
    has_reached_peer_ = true;
    const std::optional<Hello> hello = protocol::decode_hello(as_bytes(*acceptance));
    if (!hello || !hello->speaks_tls) refuse(denial("the client has a secret, and the listener has none"));
    if (lacks_promised_encryption(options_, !hello->lacks_device)) refuse({unencrypted_peer_error("the listener")});

    terms_.description.link.peer = link_->facts().peer;
    proof_ = std::make_shared<Proof>(session_.secret()->key(), Role::client, as_bytes(request_), as_bytes(*acceptance),
                                     ends_of(link_->facts()));
    const std::string first_message = proof_->start(make_hello(link_->facts()));
    tls_ = proof_->tls();
    link_->note_framed_peer(!hello->lacks_device);
    link_.send(first_message);
    step_ = Step::proving;
    return true;
}

bool Handshake::try_advance_proof() {
    const std::optional<std::string> message = link_.take_message();
    if (!message) return false;
    if (!proof_) {
        const std::string acceptance = protocol::make_first_acceptance(link_->facts().has_device);
        proof_ = std::make_shared<Proof>(session_.secret()->key(), Role::server, as_bytes(request_),
                                         as_bytes(acceptance), ends_of(link_->facts()));
    }
    std::string answer;
    if (const Error error = failure_of([&] { answer = proof_->answer(as_bytes(*message)); })) refuse({error});
    if (!answer.empty()) link_.send(answer);
    if (!proof_->is_done()) return true;
    if (is_client()) {
        ask_for_second_link();
    } else {
        step_ = proof_->encrypts() || proof_->sees_same_ends() ? Step::proven : Step::leaving;
    }
    return true;
}

void Handshake::ask_for_second_link() {
    step_ = Step::asking;
    if (proof_->encrypts()) {
        LinkSettings settings = make_settings({});
        settings.tls = proof_->tls();
        link_.replace(link_->ask_again(settings), {});
        return;
    }
    // A queue pair serves keys before its owner has seen the answer, so the address must be known to be the server's.
    if (!proof_->sees_same_ends()) throw other_ends_error();
    const Address source = link_->facts().local.with_port(as_client_.source ? as_client_.source->port() : 0);
    const auto make_request = [this](const LinkFacts& link) { return proof_->make_second_request(ends_of(link)); };
    link_.replace(nullptr, {});
    link_.link = fabric_->connect(terms_.description.link.peer, source, make_settings(make_request), link_);
}

Handshake::Proven Handshake::take_proof() {
    step_ = Step::leaving;
    link_.wake(); // the client may have hung up already
    return {proof_, proof_->encrypts() ? link_->hear_again() : nullptr};
}

void Handshake::refuse_if_rejected() {
    const std::optional<std::string>& data = link_.notes.rejection;
    if (!data) return;
    const bool is_sealed = proof_ && protocol::is_sealed(as_bytes(*data));
    const std::string opened = is_sealed ? proof_->open_answer(as_bytes(*data), ends_of(link_->facts())) : *data;
    Rejection rejection = explain_rejection(as_bytes(opened), link_->facts());
    if (session_.secret() && !is_sealed) rejection.private_data.clear(); // anyone could have sent it
    refuse(rejection);
}

bool Handshake::try_take_answer() {
    refuse_if_rejected();
    const EarlyLink::Notes& notes = link_.notes;
    if (!notes.acceptance) return false;
    if (!is_client()) {
        apply_peers_hello(as_bytes(request_));
    } else if (proof_) {
        apply_peers_hello(as_bytes(proof_->open_answer(as_bytes(*notes.acceptance), ends_of(link_->facts()))));
    } else {
        apply_peers_hello(as_bytes(*notes.acceptance));
    }
    return true;
}

void Handshake::apply_peers_hello(Bytes private_data) {
    Description& description = terms_.description;
    if (!is_framed()) {
        description.private_data = as_string(private_data);
        description.max_message_size = link_->facts().max_transfer;
        description.message_limit_name = "the device's limit";
        step_ = Step::agreed;
        return;
    }
    const std::optional<Hello> hello = protocol::decode_hello(private_data);
    if (!hello || hello->verdict != protocol::Verdict::proceed) refuse(by_plain_listener());
    description.private_data = hello->data;
    apply_limits(*hello);
    start_move_to_adapter();
}

void Handshake::apply_limits(const Hello& peers_hello) {
    Description& description = terms_.description;
    terms_.peers_hello = peers_hello;
    description.peer_lacks_atomics = peers_hello.lacks_atomics;
    description.max_message_size = peers_hello.max_message_size;
    description.message_limit_name = "the peer's max_message_size";
    link_->note_framed_peer(!peers_hello.lacks_device);
    if (link_->facts().max_reads == 0) throw protocol_error("allows no reads"); // offers and fences are reads
}

void Handshake::start_move_to_adapter() {
    step_ = Step::moving_to_adapter;
    if (!offers_adapter_) return;
    if (!terms_.peers_hello.offers_adapter) {
        note_obstacle("no move to an adapter: the server is forced to one transport, or is older than uvrdma 0.3");
        return;
    }
    const Move::Parts parts = make_move_parts(session_.adapter_move_turns());
    const AdapterMove::Setting setting{session_, options_, tls_};
    as_server_.may_share_memory =
        terms_.peers_hello.offers_move && offers_move(options_, fabric_->transport(), link_->facts());
    move_ =
        is_client() ? start_adapter_move(parts, setting, as_client_) : start_adapter_move(parts, setting, as_server_);
}

void Handshake::start_move_to_memory() {
    step_ = Step::moving_to_memory;
    const LinkFacts& link = link_->facts();
    if (!offers_move(options_, fabric_->transport(), link)) return;
    if (terms_.peers_hello.offers_move) {
        MoveTurns& turns = session_.move_turns(is_client() ? Role::client : Role::server);
        move_ = find_transport(fabric_->transport())->start_move(make_move_parts(turns));
    } else if (is_client() && is_on_one_host(link.local, link.peer)) {
        note_obstacle("memory is not shared: the server does not offer it");
    }
}

Move::Parts Handshake::make_move_parts(MoveTurns& turns) {
    return {.loop = *session_.loop(),
            .first_link = link_,
            .budget = session_.budget(),
            .turns = turns,
            .is_client = is_client(),
            .clients_port = is_client() ? link_->facts().local.port() : terms_.peers_name->port()};
}

bool Handshake::try_advance_move() {
    if (move_) {
        if (is_hurried_) move_->give_way();
        const std::optional<std::string> message = move_->takes_messages() ? link_.take_message() : std::nullopt;
        if (message) {
            move_->on_message(as_bytes(*message));
            return true;
        }
        std::optional<Move::Result> result = move_->advance();
        if (!result) return false;
        finish_move(std::move(*result));
    }
    if (step_ == Step::moving_to_adapter && !has_moved_) {
        start_move_to_memory();
    } else {
        step_ = is_client() ? Step::agreed : Step::awaiting_frame;
    }
    return true;
}

void Handshake::finish_move(Move::Result moved) {
    const std::uint16_t clients_port = std::exchange(move_, nullptr)->clients_port();
    const bool is_to_adapter = step_ == Step::moving_to_adapter;
    if (!moved.link) {
        note_obstacle((is_to_adapter ? "no move to an adapter: " : "memory is not shared: ") + moved.obstacle);
        return;
    }
    Description& description = terms_.description;
    description.link = link_->facts();
    if (is_client()) description.link.local = description.link.local.with_port(clients_port);
    has_moved_ = true;
    link_.replace(std::move(moved.link), std::move(moved.notes));
    link_->hand_to(link_);
    if (!is_to_adapter) return;

    fabric_ = &session_.fabrics().get(adapters_transport());
    terms_.frame_queues = moved.frame_queues;
    description.transport = fabric_->transport();
    description.fallback_reason.clear();
    apply_limits(protocol::decode_hello(as_bytes(link_.notes.acceptance.value_or(""))).value_or(Hello()));
}

void Handshake::note_obstacle(const std::string& obstacle) {
    std::string& reason = terms_.description.fallback_reason;
    reason += (reason.empty() ? "" : "; ") + obstacle;
}

/// The user knows a connection by the addresses of its first link, wherever it has moved.
std::shared_ptr<Connection> Handshake::open() {
    LinkFacts& link = terms_.description.link;
    const LinkFacts before_move = std::exchange(link, link_->facts());
    if (has_moved_) {
        link.local = before_move.local;
        link.peer = before_move.peer;
    }
    if (terms_.peers_name) link.peer = link.peer.with_port(terms_.peers_name->port());
    return Connection::open(session_.parts(), std::move(terms_), link_);
}

void Handshake::refuse(const Rejection& rejection) {
    is_refused_for_good_ = rejection.is_final;
    terms_.description.private_data = rejection.private_data;
    throw Error(rejection.error);
}

} // namespace uvrdma::detail
