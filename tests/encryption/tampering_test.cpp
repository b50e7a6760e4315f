// Whatever happens to the stream on its way, the receiver gets a true beginning of it, and then an error.

#include "encryption/tap_rig.hpp"

#include <algorithm>
#include <random>

using namespace test;

namespace {

constexpr std::size_t tag_size = 16;

void flip(char& byte, char mask) {
    byte = static_cast<char>(byte ^ mask);
}

class Dice {
public:
    explicit Dice(std::uint64_t seed) : generator_(seed) {}

    std::size_t below(std::size_t limit) { return generator_() % limit; }
    void change(char& byte) { flip(byte, static_cast<char>(1 + below(255))); }

private:
    std::mt19937_64 generator_;
};

enum class Fault {
    changed_type_or_version,
    changed_length,
    changed_body,
    changed_tag,
    dropped,
    repeated,
    swapped,
    forged_close_notify,
    forged_change_cipher_spec,
    fin_at_boundary,
    fin_inside,
    reset_at_boundary,
    reset_inside,
};

/// Whether the receiver may be left waiting for bytes that show it the fault.
bool may_stall(Fault fault) {
    return fault == Fault::changed_length || fault == Fault::dropped || fault == Fault::swapped;
}

/// Spoils one record of a lane.
class Saboteur {
public:
    Saboteur(Lane& lane, Fault fault, Dice& dice) : lane_(lane), fault_(fault), dice_(dice) {
        lane.on_unit = [this](const std::string& record) { take(record); };
    }
    Saboteur(const Saboteur&) = delete;
    Saboteur& operator=(const Saboteur&) = delete;
    ~Saboteur() { lane_.on_unit = nullptr; }

    void strike_after(std::size_t records) { records_to_spare_ = records; }
    bool has_struck() const { return has_struck_; }

private:
    void take(const std::string& record) {
        if (records_to_spare_ == 0 && !has_struck_) {
            has_struck_ = true;
            strike(record);
            return;
        }
        --records_to_spare_;
        lane_.pass(record);
        lane_.pass(std::exchange(held_, {}));
        previous_ = record;
    }

    void strike(const std::string& record) {
        const std::size_t body_size = record.size() - record_header_size - tag_size;
        switch (fault_) {
        case Fault::changed_type_or_version: pass_changed(record, dice_.below(3)); break;
        case Fault::changed_length: pass_changed(record, 3 + dice_.below(2)); break;
        case Fault::changed_body: pass_changed(record, record_header_size + dice_.below(body_size)); break;
        case Fault::changed_tag: pass_changed(record, record.size() - 1 - dice_.below(tag_size)); break;
        case Fault::dropped: break;
        case Fault::repeated: lane_.pass(previous_ + record); break;
        case Fault::swapped: held_ = record; break;
        case Fault::forged_close_notify: lane_.pass(from_hex("15 0303 0002 01 00") + record); break;
        case Fault::forged_change_cipher_spec: lane_.pass(from_hex("14 0303 0001 01") + record); break;
        case Fault::fin_at_boundary: lane_.cut(Ending::fin); break;
        case Fault::fin_inside: cut_inside(record, Ending::fin); break;
        case Fault::reset_at_boundary: lane_.cut(Ending::reset); break;
        case Fault::reset_inside: cut_inside(record, Ending::reset); break;
        }
    }

    void pass_changed(std::string record, std::size_t offset) {
        dice_.change(record[offset]);
        lane_.pass(record);
    }

    void cut_inside(const std::string& record, Ending ending) {
        // An even choice would seldom fall into the header or the tag.
        const std::array sizes{1 + dice_.below(record_header_size), 1 + dice_.below(record.size() - 1),
                               record.size() - 1 - dice_.below(tag_size)};
        lane_.pass(record.substr(0, sizes[dice_.below(sizes.size())]));
        lane_.cut(ending);
    }

    Lane& lane_;
    Fault fault_;
    Dice& dice_;
    std::size_t records_to_spare_ = SIZE_MAX;
    bool has_struck_ = false;
    std::string previous_;
    std::string held_;
};

/// Two messages, a write and the answer to a read, which all travel in one lane.
class Round {
public:
    Round(const Path& path, Dice& dice)
        : messages_{draw_data(dice), draw_data(dice)}, data_(draw_data(dice)), target_(data_.size(), '.'),
          writable_(path.receivers_session.expose(target_, Access::write)),
          readable_(path.senders_session.expose(data_, Access::read)), write_key_(writable_.key(path.receiver)),
          read_key_(readable_.key(path.sender)) {}

    void start(const Path& path) const {
        const auto ignore = [](const Error&) {};
        path.sender.send(messages_[0], ignore);
        path.sender.write(write_key_, data_, ignore);
        path.sender.send(messages_[1], ignore);
        path.sender.flush(flushed_.completion());
        path.receiver.read(read_key_, read_.read_completion());
    }

    const std::array<std::string, 2>& messages() const { return messages_; }
    bool is_done() const { return flushed_.calls() == 1 && read_.calls() == 1; }
    bool is_confirmed() const { return flushed_.calls() == 1 && !flushed_.error(); }

    void check_nothing_is_wrong() const {
        CHECK((read_.error() || read_.data() == data_));
        const std::size_t written =
            static_cast<std::size_t>(std::ranges::mismatch(target_, data_).in1 - target_.begin());
        CHECK(target_.find_first_not_of('.', written) == std::string::npos);
        CHECK((!is_confirmed() || written == data_.size()));
    }

    void check_nothing_arrived() const {
        CHECK(read_.error());
        CHECK(flushed_.error());
        CHECK(target_.find_first_not_of('.') == std::string::npos);
    }

private:
    static std::string draw_data(Dice& dice) {
        const std::array limits{std::size_t{100}, 8 * KiB, 100 * KiB};
        const std::size_t size = 1 + dice.below(limits[dice.below(limits.size())]);
        return pattern(size, dice.below(SIZE_MAX));
    }

    std::array<std::string, 2> messages_;
    std::string data_;
    std::string target_;
    Region writable_;
    Region readable_;
    RemoteKey write_key_;
    RemoteKey read_key_;
    Outcome flushed_;
    Outcome read_;
};

/// The receiver must have the messages of all confirmed rounds, and none but those of the first `possible_rounds`.
void check_messages(const std::vector<std::string>& received, const std::deque<Round>& rounds,
                    std::size_t possible_rounds) {
    std::vector<std::string> possible;
    for (std::size_t index = 0; index < possible_rounds; ++index) {
        for (const std::string& message : rounds[index].messages()) possible.push_back(message);
        if (rounds[index].is_confirmed()) CHECK(received.size() >= possible.size());
    }
    REQUIRE(received.size() <= possible.size());
    CHECK(std::equal(received.begin(), received.end(), possible.begin()));
}

/// The sender goes through its rounds and closes. The fault strikes at the record with the close, or before it.
void check_fault_is_noticed(Fault fault, Direction direction, std::uint64_t seed) {
    constexpr std::size_t round_count = 5;
    Dice dice(seed);
    TapRig rig;
    const Path path = rig.connect_through_tap(direction);
    path.receiver.collect();
    Saboteur saboteur(path.lane, fault, dice);
    std::deque<Round> rounds;
    while (rounds.size() < round_count) rounds.emplace_back(path, dice);

    // The first round is spared, so that there is a record to repeat.
    const std::size_t first_at_risk = 1 + seed % round_count;
    std::size_t started_before_fault = 0;
    for (const Round& round : rounds) {
        // Each round has a record of its own, at least.
        if (started_before_fault == first_at_risk && !saboteur.has_struck()) {
            saboteur.strike_after(dice.below(round_count - first_at_risk + 1));
        }
        round.start(path);
        if (saboteur.has_struck()) continue;
        ++started_before_fault;
        rig.run_until([&] { return round.is_done() || saboteur.has_struck(); });
    }
    if (first_at_risk == round_count) saboteur.strike_after(0);
    path.sender.close();
    rig.run_until([&] { return saboteur.has_struck(); });

    const auto have_both_ended = [&] { return path.receiver.closed.calls() == 1 && path.sender.closed.calls() == 1; };
    if (may_stall(fault)) rig.run_and_end_stalls_until(have_both_ended);
    rig.run_until(have_both_ended, 20s);
    CHECK(path.receiver.closed.error());
    CHECK(path.sender.closed.error());
    rig.run_until([&] { return std::ranges::all_of(rounds, &Round::is_done); });
    check_messages(path.receiver.messages, rounds, started_before_fault);
    for (std::size_t index = 0; index < started_before_fault; ++index) rounds[index].check_nothing_is_wrong();
    for (std::size_t index = started_before_fault; index < round_count; ++index) rounds[index].check_nothing_arrived();
}

void check_faults_are_noticed(std::initializer_list<Fault> faults) {
    for (const Fault fault : faults) {
        for (const Direction direction : both_directions) {
            for (std::uint64_t seed = 0; seed < 20; ++seed) {
                INFO("fault ", static_cast<int>(fault), " ", name_of(direction), ", seed ", seed);
                check_fault_is_noticed(fault, direction, seed);
            }
        }
    }
}

/// Its tap changes one byte of each connection.
struct HandshakeRig : TapRig {
    static inline const std::string clients_data = pattern(32, 1);
    static inline const std::string servers_data = pattern(32, 2);

    HandshakeRig() {
        client_options.private_data = clients_data;
        listener.on_request([](const Request& request) {
            CHECK(to_hex(request.private_data()) == to_hex(clients_data));
            request.accept(servers_data);
        });
    }

    Lane& lane_of(Direction direction) { return direction == Direction::to_server ? tap.to_server : tap.to_client; }

    std::size_t measure_handshake(Direction direction) {
        Lane& lane = lane_of(direction);
        std::vector<std::size_t> ends;
        lane.on_unit = [&](const std::string& unit) {
            ends.push_back(lane.position() + unit.size());
            lane.pass(unit);
        };
        connect(tap.address());
        lane.on_unit = nullptr;
        return ends.at(2);
    }

    /// Whether the client got a connection.
    bool connect_with_changed_byte(Direction direction, std::size_t offset, char mask) {
        Lane& lane = lane_of(direction);
        lane.on_unit = [&lane, offset, mask](std::string unit) {
            const bool is_hit = offset >= lane.position() && offset - lane.position() < unit.size();
            if (is_hit) flip(unit[offset - lane.position()], mask);
            lane.pass(unit);
        };
        std::optional<Dialled> result;
        const auto keep = [&](const Error& error, const Endpoint& server) { result = {error, server}; };
        client_session->connect(tap.address(), keep, client_options);
        run_and_end_stalls_until([&] { return result.has_value(); });
        if (result->error == Errc::rejected) CHECK(to_hex(result->endpoint.private_data()) == "");
        if (result->error) return false;

        CHECK(result->endpoint.is_encrypted());
        CHECK(to_hex(result->endpoint.private_data()) == to_hex(servers_data));
        const Side client(result->endpoint);
        client.close();
        run_and_end_stalls_until([&] { return client.closed.calls() == 1; });
        return true;
    }
};

} // namespace

TEST_CASE("a changed record is an error") {
    check_faults_are_noticed(
        {Fault::changed_type_or_version, Fault::changed_length, Fault::changed_body, Fault::changed_tag});
}

TEST_CASE("a dropped, repeated or swapped record is an error") {
    check_faults_are_noticed({Fault::dropped, Fault::repeated, Fault::swapped});
}

TEST_CASE("a record that is not encrypted is an error") {
    check_faults_are_noticed({Fault::forged_close_notify, Fault::forged_change_cipher_spec});
}

TEST_CASE("a stream that is cut off is an error") {
    check_faults_are_noticed(
        {Fault::fin_at_boundary, Fault::fin_inside, Fault::reset_at_boundary, Fault::reset_inside});
}

TEST_CASE("no changed byte of the handshake gives a connection with wrong private data, or without encryption") {
    Dice dice(1);
    for (const Direction direction : both_directions) {
        HandshakeRig rig;
        const std::size_t size = rig.measure_handshake(direction);
        std::size_t connections = 0;
        for (std::size_t offset = 0; offset < size; ++offset) {
            const char mask = static_cast<char>(1 << dice.below(8));
            INFO(name_of(direction), ", byte ", offset, ", mask ", to_hex({&mask, 1}));
            if (rig.connect_with_changed_byte(direction, offset, mask)) ++connections;
        }
        // TLS covers all but iWARP's framing, in which some changes do no harm.
        CHECK(connections < size / 4);
        for (const Side& client : rig.accepted) {
            CHECK(client.is_encrypted());
            CHECK(to_hex(client.private_data()) == to_hex(HandshakeRig::clients_data));
        }
        rig.lane_of(direction).on_unit = nullptr;
        rig.check_works(rig.connect(rig.tap.address()));
    }
}
