// What someone on the path can see. Each test also runs without a secret, where the tap must find what it looks for.

#include "encryption/tap_rig.hpp"
#include "support/wire.hpp"

using namespace test;

namespace {

constexpr std::uint64_t telltale_number = 0x74656c6c74616c65;
const std::string telltale = wire::number(telltale_number, 8);

/// Any 15 bytes of it hold the telltale.
std::string telltales(std::size_t size) {
    std::string text;
    while (text.size() < size) text += telltale;
    return text;
}

struct RecordingRig : TapRig {
    explicit RecordingRig(bool has_secret) : TapRig(has_secret) {
        record(tap.to_server, clients_bytes);
        record(tap.to_client, servers_bytes);
    }

    static void record(Lane& lane, std::string& recording) {
        lane.on_unit = [&lane, &recording](const std::string& unit) {
            recording += unit;
            lane.pass(unit);
        };
    }

    bool has_seen(const std::string& bytes) const {
        return contains(clients_bytes, bytes) || contains(servers_bytes, bytes);
    }

    std::string clients_bytes;
    std::string servers_bytes;
};

/// `steps` give the bytes that only a secret hides.
void check_hidden(const std::function<std::vector<std::string>(TapRig&)>& steps) {
    for (const bool has_secret : {false, true}) {
        CAPTURE(has_secret);
        RecordingRig rig(has_secret);
        for (const std::string& bytes : steps(rig)) CHECK_MESSAGE(rig.has_seen(bytes) != has_secret, to_hex(bytes));
    }
}

void check_hidden_both_ways(const std::function<std::vector<std::string>(TapRig&, const Path&)>& steps) {
    for (const Direction direction : both_directions) {
        INFO(name_of(direction));
        check_hidden([&](TapRig& rig) { return steps(rig, rig.connect_through_tap(direction)); });
    }
}

/// Runs the rest of the test once for each.
std::size_t small_or_large() {
    std::size_t size = 16;
    SUBCASE("small") {}
    SUBCASE("large") {
        size = MiB;
    }
    return size;
}

} // namespace

TEST_CASE("a secret hides a message") {
    const std::string message = telltales(small_or_large());
    check_hidden_both_ways([&](TapRig& rig, const Path& path) {
        path.receiver.collect();
        path.sender.send(message);
        rig.await_messages(path.receiver, 1);
        CHECK((path.receiver.messages[0] == message));
        return std::vector{telltale};
    });
}

TEST_CASE("a secret hides the data of a write") {
    const std::string data = telltales(small_or_large());
    check_hidden_both_ways([&](TapRig& rig, const Path& path) {
        std::string memory(data.size(), '.');
        const Region region = path.receivers_session.expose(memory, Access::write);
        path.sender.write(region.key(path.receiver), data);
        rig.flush(path.sender);
        CHECK((memory == data));
        return std::vector{telltale};
    });
}

TEST_CASE("a secret hides the answer to a read") {
    const std::string memory = telltales(small_or_large());
    check_hidden_both_ways([&](TapRig& rig, const Path& path) {
        const Region region = path.senders_session.expose(memory, Access::read);
        const Outcome read;
        path.receiver.read(region.key(path.sender), read.read_completion());
        CHECK_SUCCESS(rig.await(read));
        CHECK((read.data() == memory));
        return std::vector{telltale};
    });
}

TEST_CASE("a secret hides the operands and the results of atomics") {
    constexpr std::uint64_t first = 0x0123456789abcdef;
    constexpr std::uint64_t sum = first + telltale_number;
    constexpr std::uint64_t last = 0xfedcba9876543210;
    check_hidden_both_ways([&](TapRig& rig, const Path& path) {
        std::uint64_t counter = first;
        const Region region = path.receivers_session.expose(std::span(&counter, 1), Access::read_write);
        std::vector<std::uint64_t> old_values;
        const auto keep = [&](const Error& error, std::uint64_t old_value) {
            CHECK_SUCCESS(error);
            old_values.push_back(old_value);
        };
        path.sender.fetch_add(region.key(path.receiver), telltale_number, keep);
        path.sender.compare_swap(region.key(path.receiver), sum, last, keep);
        rig.run_until([&] { return old_values.size() == 2; });
        CHECK((old_values == std::vector{first, sum}));
        CHECK(counter == last);
        return std::vector{wire::number(first, 8), telltale, wire::number(sum, 8), wire::number(last, 8)};
    });
}

// Little is sent, since 4 bytes would turn up in megabytes of ciphertext by chance.
TEST_CASE("a secret hides the key that an operation uses") {
    check_hidden_both_ways([&](TapRig& rig, const Path& path) {
        std::string memory = "....";
        const Region region = path.receivers_session.expose(memory, Access::read_write);
        const RemoteKey key = region.key(path.receiver);
        const Outcome read;
        path.sender.write(key, "data");
        path.sender.read(key, read.read_completion());
        CHECK_SUCCESS(rig.await(read));
        CHECK(read.data() == "data");
        return std::vector{wire::number(key.rkey(), 4), wire::number(key.address(), 8)};
    });
}

TEST_CASE("a secret hides the private data of both sides") {
    check_hidden([](TapRig& rig) {
        const std::string servers_telltale = "<server>";
        const std::string servers_data = servers_telltale + servers_telltale + servers_telltale + servers_telltale;
        rig.client_options.private_data = telltales(32);
        rig.listener.on_request([&](const Request& request) { request.accept(servers_data); });
        const Pair pair = rig.connect(rig.tap.address());
        CHECK(pair.server.private_data() == telltales(32));
        CHECK(pair.client.private_data() == servers_data);
        return std::vector{telltale, servers_telltale};
    });
}

TEST_CASE("a secret hides the data of a rejection") {
    check_hidden([](TapRig& rig) {
        rig.listener.on_request([](const Request& request) { request.reject(telltales(32)); });
        const Dialled dialled = rig.dial(rig.tap.address());
        check_error(dialled.error, Errc::rejected);
        CHECK(dialled.endpoint.private_data() == telltales(32));
        return std::vector{telltale};
    });
}
