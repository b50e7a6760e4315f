#include "simulation/simulated_link.hpp"

#include "protocol/frame.hpp"

namespace test {

namespace {

const std::byte landmark_byte{};

std::string contents(Work& work) {
    return as_string(work.head()).append(reinterpret_cast<const char*>(work.body.data()), work.body.size());
}

template <class Item> Item pop(std::deque<Item>& queue) {
    Item first = std::move(queue.front());
    queue.pop_front();
    return first;
}

} // namespace

class SimulatedLink::Request final : public Incoming {
public:
    Request(const Home& home, std::string data, std::shared_ptr<Wire> to_client, std::shared_ptr<Wire> to_server)
        : network_(home.network), traits_(home.traits), data_(std::move(data)), to_client_(std::move(to_client)),
          to_server_(std::move(to_server)) {}
    ~Request() override {
        const heap::Shielded shielded;
        if (to_client_) to_client_->push_back({Packet::Kind::reset});
    }

    Transport transport() const override { return traits_.transport; }
    Bytes private_data() const override { return as_bytes(data_); }
    Address peer() const override { return traits_.facts.peer; }
    Address local() const override { return traits_.facts.local; }

    KeyHolder key_holder(Fabric& fabric) override { return {home_of(fabric).domain, 0}; }

    LinkPtr accept(Fabric& fabric, const LinkSettings& settings, LinkEvents& events) override {
        if (network_.mishap()) throw Error(Errc::locked_memory, "simulated");
        if (heap::is_exhausted()) throw std::bad_alloc();
        const std::string answer = settings.make_private_data(traits_.facts);
        const heap::Shielded shielded;
        require(answer.size() <= 196, "an acceptance fits InfiniBand");
        auto* link = new SimulatedLink(home_of(fabric), settings, events);
        link->facts_.must_receive_first = traits_.is_iwarp;
        link->in_ = to_server_;
        link->out_ = std::move(to_client_);
        link->in_->push_front({Packet::Kind::accept});
        link->out_->push_back({Packet::Kind::accept, answer});
        return LinkPtr(link);
    }

    void reject(Bytes private_data) override {
        const heap::Shielded shielded;
        require(private_data.size() <= 148, "a rejection fits InfiniBand");
        if (to_client_) std::exchange(to_client_, {})->push_back({Packet::Kind::reject, as_string(private_data)});
    }

private:
    Network& network_;
    const Traits& traits_;
    std::string data_;
    std::shared_ptr<Wire> to_client_;
    std::shared_ptr<Wire> to_server_;
};

SimulatedLink::SimulatedLink(const Home& home, const LinkSettings& settings, LinkEvents& events)
    : home_(home), events_(&events), facts_(home.traits.facts), make_private_data_(settings.make_private_data),
      plan_(settings.queues), is_keyless_(settings.is_keyless), awaits_test_(settings.is_for_move) {
    facts_.is_encrypted = settings.tls != nullptr;
    if (plan_.is_small && !is_keyless_) facts_.max_head = plan_.receive_size;
    if (home.traits.is_iwarp && facts_.has_device) {
        landmark_ = home.domain.register_memory({&landmark_byte, 1}, {.remote_read = true}, Need::essential);
        facts_.landmark = {landmark_->address, landmark_->rkey};
    }
    home.network.links.push_back(this);
}

LinkPtr SimulatedLink::connect(const Home& home, const LinkSettings& settings, LinkEvents& events) {
    if (heap::is_exhausted()) throw std::bad_alloc();
    const heap::Shielded shielded;
    auto* link = new SimulatedLink(home, settings, events);
    if (settings.awaits_request) {
        events.on_ready_to_request();
    } else {
        link->request();
    }
    return LinkPtr(link);
}

void SimulatedLink::hand_to(LinkEvents& events) {
    require(!is_keyless_, "a first link never becomes a connection");
    events_ = &events;
}

void SimulatedLink::request() {
    const heap::Shielded shielded;
    check_call();
    require(private_data_.empty(), "a link asks once");
    private_data_ = make_private_data_(facts_);
    require(private_data_.size() <= 56, "a request fits InfiniBand");
    must_announce_ = true;
}

LinkPtr SimulatedLink::ask_again(const LinkSettings& settings) {
    const heap::Shielded shielded;
    leave_wires();
    auto* link = new SimulatedLink(home_, settings, *events_);
    link->in_ = in_;
    link->out_ = out_;
    return LinkPtr(link);
}

std::unique_ptr<Incoming> SimulatedLink::hear_again() {
    const heap::Shielded shielded;
    leave_wires();
    return std::make_unique<Request>(home_, "", out_, in_);
}

void SimulatedLink::leave_wires() {
    check_call();
    require(is_keyless_ && !facts_.has_device, "only a first link with no device goes on in a second");
    perhaps_run_out_of_memory();
    if (end_) throw disconnected_in_handshake_error();
    while (pushed_ != 0) transmit();
    end_ = Error();
    ended_ = true;
}

void SimulatedLink::check_call() const {
    require(!in_handler_, "a handler does not call its link");
    require(!has_thrown_, "a link that has thrown is only destroyed");
}

void SimulatedLink::perhaps_run_out_of_memory() {
    has_thrown_ = heap::is_exhausted();
    if (has_thrown_) throw std::bad_alloc();
}

void SimulatedLink::destroy() noexcept {
    const heap::Shielded shielded;
    has_thrown_ = false;
    check_call();
    if (!end_) break_off({}, home_.network.dice.one_in(2));
    std::erase(home_.network.links, this);
    delete this;
}

void SimulatedLink::post(WorkPtr work) {
    const heap::Shielded shielded;
    check_call();
    require(established_ && (heard_ || !facts_.must_receive_first), "nothing is posted before it may be");
    require(!is_keyless_ || work->kind == WorkKind::send, "a first link carries only messages");
    require(!disconnecting_, "nothing is posted after disconnect");
    require(work->size() <= (work->head_size != 0 ? facts_.max_head : facts_.max_transfer), "work fits the device");
    if (is_answered(work->kind)) {
        require(++reads_outstanding_ <= facts_.max_reads, "no more reads are outstanding than allowed");
        require(!facts_.landmark || !work->body.empty(), "a peer that has a landmark gets no empty read");
    }
    posted_.push_back(std::move(work));
}

void SimulatedLink::push() {
    const heap::Shielded shielded;
    check_call();
    // Few seeds have anything to post by then, but an owner that pushes would have posted it.
    require(!disconnecting_, "nothing is pushed after disconnect");
    perhaps_run_out_of_memory();
    pushed_ = posted_.size();
    while (home_.network.dice.one_in(2) && transmit()) {
        if (!sent_.empty()) events_->on_complete(finish_oldest_sent());
    }
}

std::byte* SimulatedLink::room_to_send(std::size_t size) {
    const heap::Shielded shielded;
    check_call();
    if (end_ || !posted_.empty() || size > facts_.max_head || home_.network.dice.one_in(4)) return nullptr;
    lone_.assign(size, '?');
    return reinterpret_cast<std::byte*>(lone_.data());
}

void SimulatedLink::send_at_once(std::size_t size) {
    const heap::Shielded shielded;
    perhaps_run_out_of_memory();
    require(established_ && (heard_ || !facts_.must_receive_first) && !disconnecting_,
            "nothing is sent when it may not be");
    require(size == lone_.size(), "what is sent at once had its room");
    out_->push_back({Packet::Kind::send, std::exchange(lone_, {})});
}

Loan SimulatedLink::lend(const Unsent& unsent) {
    const heap::Shielded shielded;
    check_call();
    perhaps_run_out_of_memory();
    const bool has_windows = facts_.has_device && !home_.traits.is_iwarp;
    if (has_windows && unsent.begins_long() && unsent.find_registration(home_.domain)) {
        Loan loan = lend_through_window(unsent.extent(0));
        if (loan.verdict == Loan::Verdict::made) return loan;
    }
    const bool copies = facts_.has_device && !home_.network.dice.one_in(4);
    Loan loan = copies ? lend_copy(unsent) : Link::lend(unsent);
    if (loan.registration) lent_.emplace_back();
    if (loan.verdict == Loan::Verdict::impossible && !lent_.empty()) loan.verdict = Loan::Verdict::must_wait;
    return loan;
}

// A copy may end anywhere, in any extent.
Loan SimulatedLink::lend_copy(const Unsent& unsent) {
    const std::size_t most = unsent.frame_size + 1 + home_.network.dice.below(min_lent_size);
    std::vector<std::byte> copy;
    for (std::size_t index = 0; copy.size() < most && !unsent.extent(index).empty(); ++index) {
        const Bytes bytes = slice_of(unsent.extent(index), 0, most - copy.size());
        copy.insert(copy.end(), bytes.begin(), bytes.end());
    }
    Loan loan = lend_in_place(home_.domain, copy);
    if (loan.registration) lent_.push_back({std::move(copy), std::move(loan.registration)});
    loan.is_urgent = home_.network.dice.one_in(2);
    return loan;
}

Loan SimulatedLink::lend_through_window(Bytes bytes) {
    Loan loan = lend_in_place(home_.domain, bytes);
    if (!loan.registration) return loan;
    lent_.push_back({{bytes.begin(), bytes.end()}, std::move(loan.registration), bytes});
    loan.ending = make_work(WorkKind::end_loan);
    loan.ending->rkey = loan.rkey;
    return loan;
}

void SimulatedLink::close_oldest_window(const Work& ending) {
    require(!ending_.empty() && ending_.front().registration->rkey == ending.rkey, "loans end in order, once taken");
    const Lent lent = pop(ending_);
    require(std::ranges::equal(lent.window, lent.copy), "memory stays as it is while a window is open on it");
}

// Its key ends, so that a loan that is ended before the peer has read it shows.
void SimulatedLink::end_oldest_loan() {
    const heap::Shielded shielded;
    require(!lent_.empty(), "only a loan that was made is ended");
    Lent oldest = pop(lent_);
    if (!oldest.window.empty()) ending_.push_back(std::move(oldest));
}

std::size_t SimulatedLink::keep_extra_receives(std::size_t count) {
    require(plan_.receives + count <= plan_.max_receives, "the receives stay within their plan");
    if (count > extra_receives_) {
        check_call();
        perhaps_run_out_of_memory();
        if (home_.network.dice.one_in(4)) count -= home_.network.dice.below(count - extra_receives_ + 1);
    }
    retired_ += rest_of(extra_receives_, count);
    extra_receives_ = count;
    return count;
}

void SimulatedLink::disconnect() {
    check_call();
    disconnecting_ = true;
}

// What is on its way may be lost, from any point on.
void SimulatedLink::break_off(const Error& why, bool orderly) {
    const std::size_t kept = home_.network.dice.below(out_->size() + 1);
    out_->erase(out_->begin() + static_cast<std::ptrdiff_t>(kept), out_->end());
    out_->push_back({orderly ? Packet::Kind::disconnect : Packet::Kind::reset});
    end_ = why;
}

/// The link may be gone when this returns.
template <class Call> void SimulatedLink::tell(Call call) {
    const heap::Exposed exposed;
    home_.loop.dispatch([&] {
        in_handler_ = true;
        call();
        in_handler_ = false;
    });
}

bool SimulatedLink::step() {
    static constexpr std::array moves{
        &SimulatedLink::announce,       &SimulatedLink::transmit,    &SimulatedLink::take_packet,
        &SimulatedLink::report_receive, &SimulatedLink::respond,     &SimulatedLink::report_completion,
        &SimulatedLink::report_end,     &SimulatedLink::report_read,
    };
    if (ended_) return false;
    Dice& dice = home_.network.dice;
    if (!end_ && home_.traits.stormy && dice.one_in(1000)) break_off({std::errc::io_error, "simulated"}, false);
    const std::size_t first = dice.below(moves.size());
    for (std::size_t index = 0; index < moves.size(); ++index) {
        if ((this->*moves.at((first + index) % moves.size()))()) return true;
    }
    return false;
}

bool SimulatedLink::announce() {
    if (!std::exchange(must_announce_, false)) return false;
    Network& network = home_.network;
    auto request = std::make_unique<Request>(home_, private_data_, in_, out_);
    const heap::Exposed exposed;
    const auto found = network.listeners.find(home_.traits.transport);
    if (found == network.listeners.end()) return true;
    network.listeners_loop->dispatch([&] { found->second->on_incoming(std::move(request)); });
    return true;
}

bool SimulatedLink::transmit() {
    if (end_) return false;
    if (pushed_ == 0) {
        if (!disconnecting_ || !posted_.empty()) return false;
        break_off({}, true);
        return true;
    }
    --pushed_;
    WorkPtr work = pop(posted_);
    if (work->kind == WorkKind::end_loan) {
        sent_.push_back({std::move(work), {}});
    } else if (is_answered(work->kind)) {
        out_->push_back({Packet::Kind::read, {}, work->remote_address, work->rkey, work->size()});
        if (work->kind == WorkKind::atomic) out_->back().operands = work->operands();
        reading_.push_back(std::move(work));
    } else {
        const auto kind = work->kind == WorkKind::send ? Packet::Kind::send : Packet::Kind::write;
        out_->push_back({kind, contents(*work), work->remote_address, work->rkey});
        sent_.push_back({std::move(work), out_->back().data});
    }
    return true;
}

void SimulatedLink::check_receive_for(const std::string& message) {
    const std::size_t receives = plan_.receives + extra_receives_ - home_.traits.stolen_receives;
    require(received_.size() < receives, "every message finds a receive");
    if (std::exchange(has_receive_for_test_, false)) {
        require(message.size() == move_test_size, "the test of a move is a full packet");
    } else {
        require(message.size() <= plan_.receive_size, "every message fits its receive");
    }
}

bool SimulatedLink::take_packet() {
    if (end_ || in_->empty()) return false;
    Packet packet = pop(*in_);
    switch (packet.kind) {
    case Packet::Kind::accept:
        established_ = true;
        tell([&] { events_->on_established(as_bytes(packet.data)); });
        break;
    case Packet::Kind::reject:
        ended_ = true;
        tell([&] { events_->on_rejected(as_bytes(packet.data)); });
        break;
    case Packet::Kind::send:
        check_receive_for(packet.data);
        received_.push_back(std::move(packet.data));
        // The adapter does not wait for the program.
        if (!home_.network.dice.one_in(4) && !in_->empty() && in_->front().kind == Packet::Kind::send) take_packet();
        break;
    case Packet::Kind::write:
        if (packet.data.empty()) break;
        if (auto* target = home_.domain.reach(packet.key, packet.address, packet.data.size(), &Rights::remote_write)) {
            copy_bytes(target, as_bytes(packet.data));
        } else {
            fail("a write has a valid key");
        }
        break;
    case Packet::Kind::read: owed_.push_back(std::move(packet)); break;
    case Packet::Kind::response:
        copy_bytes(reading_.front()->sink(), as_bytes(packet.data));
        read_.push_back(pop(reading_));
        break;
    case Packet::Kind::disconnect: end_ = Error(); break;
    case Packet::Kind::reset: end_ = Error(std::errc::connection_reset, "simulated"); break;
    }
    return true;
}

// The memory is read at any time after the request came, so that a key withdrawn too early shows.
bool SimulatedLink::respond() {
    if (end_ || owed_.empty()) return false;
    const Packet read = pop(owed_);
    const std::byte* source = home_.domain.reach(read.key, read.address, read.size, &Rights::remote_read);
    require(source || read.size == 0, "a read has a valid key");
    out_->push_back({Packet::Kind::response, read.size == 0 ? "" : as_string({source, read.size})});
    if (read.operands) apply_atomic(read);
    return true;
}

void SimulatedLink::apply_atomic(const Packet& atomic) {
    std::uint64_t value = 0;
    std::byte* word = home_.domain.reach(atomic.key, atomic.address, sizeof value, &Rights::remote_write);
    if (!word || !atomic.operands) fail("an atomic has a valid key");
    const auto [operand, expected] = *atomic.operands;
    std::memcpy(&value, word, sizeof value);
    if (expected && value != *expected) return;
    value = expected ? operand : value + operand;
    std::memcpy(word, &value, sizeof value);
}

void SimulatedLink::note_messages_in(Bytes frame) {
    using protocol::RecordType;
    const heap::Shielded shielded;
    Bytes records = frame.subspan(protocol::frame_header_size);
    while (const auto record = protocol::take_record(records)) {
        const bool is_whole = record->type == RecordType::message;
        if (is_whole || record->type == RecordType::begin) was_whole_.push_back(is_whole);
    }
}

void SimulatedLink::pass_on_receive() {
    heard_ = true;
    Dice& dice = home_.network.dice;
    const std::string message = pop(received_);
    const Bytes bytes = as_bytes(message);
    // A frame begins with a zero, and a message of a move with its type.
    const bool is_frame = !is_keyless_ && !std::exchange(awaits_test_, false) && bytes.front() == std::byte{0};
    if (is_frame) note_messages_in(bytes);
    if (retired_ > 0 && !dice.one_in(4)) --retired_;
    const bool asks = bytes.size() > 20 && dice.one_in(2);
    const MutableBytes direct_target = asks ? events_->direct_target(bytes.first(20), bytes.size()) : MutableBytes();
    copy_bytes(direct_target.data(), bytes.last(direct_target.size()));
    events_->on_receive(bytes.first(bytes.size() - direct_target.size()), direct_target.size());
}

bool SimulatedLink::report_receive() {
    if (received_.empty()) return false;
    tell([&] {
        do {
            pass_on_receive();
        } while (!received_.empty() && home_.network.dice.one_in(2));
    });
    return true;
}

void SimulatedLink::stop_receiving() noexcept {
    check_call();
    in_handler_ = true;
    while (!received_.empty()) pass_on_receive();
    in_handler_ = false;
}

WorkPtr SimulatedLink::finish_oldest_sent() {
    Sent sent = pop(sent_);
    require(contents(*sent.work) == sent.data, "the memory of work stays as it is until it completes");
    if (sent.work->kind == WorkKind::end_loan) close_oldest_window(*sent.work);
    return std::move(sent.work);
}

bool SimulatedLink::report_completion() {
    if (sent_.empty()) return false;
    WorkPtr work = finish_oldest_sent();
    tell([&] { events_->on_complete(std::move(work)); });
    return true;
}

bool SimulatedLink::report_read() {
    if (read_.empty()) return false;
    --reads_outstanding_;
    tell([&] { events_->on_complete(pop(read_)); });
    return true;
}

bool SimulatedLink::report_end() {
    // Every real transport has completed the work that the peer's close answers.
    if (!end_ || !received_.empty() || (!*end_ && (!sent_.empty() || !read_.empty()))) return false;
    ended_ = true;
    tell([&] { events_->on_end(*end_); });
    return true;
}

} // namespace test
