// A relay between two sides with a secret can pass their bytes on, and can add nothing.

#include "encryption/tap_rig.hpp"
#include "support/wire.hpp"

using namespace test;

namespace {

/// A plain RDMA write, as it would be on a connection without a secret.
std::string forged_write(const RemoteKey& key, const std::string& data) {
    return wire::fpdu(wire::tagged(wire::write, key.rkey(), key.address(), data), false);
}

} // namespace

TEST_CASE("through a relay that changes nothing, a connection works, is encrypted and stays on TCP") {
    Transport transport = Transport::software;
    SUBCASE("forced to software") {}
    SUBCASE("free to share memory") {
        transport = Transport::automatic;
    }
    TapRig rig(true, transport);
    const Pair pair = rig.connect(rig.tap.address());
    for (const Side* side : {&pair.client, &pair.server}) {
        CHECK(side->is_encrypted());
        CHECK_FALSE(side->shares_memory());
    }

    std::size_t records = 0;
    for (Lane* lane : {&rig.tap.to_server, &rig.tap.to_client}) {
        lane->on_unit = [lane, &records](const std::string& record) {
            CHECK(to_hex(record.substr(0, 3)) == "170303");
            ++records;
            lane->pass(record);
        };
    }
    rig.check_works(pair);
    CHECK(records >= 2);
    pair.client.close();
    CHECK_SUCCESS(rig.await(pair.client.closed));
    CHECK_SUCCESS(rig.await(pair.server.closed));
    CHECK(rig.log.empty());
}

TEST_CASE("without a relay, the same two sides share memory") {
    TapRig rig(true, Transport::automatic);
    const Pair pair = rig.connect(rig.listener);
    CHECK_MESSAGE(pair.client.shares_memory(), pair.client.fallback_reason());
    CHECK_FALSE(pair.client.is_encrypted());
}

TEST_CASE("without a secret, a relay's own write with a correct key reaches the memory") {
    for (const Direction direction : both_directions) {
        INFO(name_of(direction));
        TapRig rig(false);
        const Path path = rig.connect_through_tap(direction);
        std::string memory = "intact";
        const Region region = path.receivers_session.expose(memory, Access::write);
        path.lane.pass(forged_write(region.key(path.receiver), "forged"));
        rig.flush(path.sender);
        CHECK(memory == "forged");
    }
}

TEST_CASE("with a secret, a relay's own write with a correct key reaches no memory, and ends the connection") {
    bool has_record_header = false;
    SUBCASE("as it is") {}
    SUBCASE("behind the header of a record") {
        has_record_header = true;
    }
    for (const Direction direction : both_directions) {
        INFO(name_of(direction));
        TapRig rig;
        const Path path = rig.connect_through_tap(direction);
        std::string memory = "intact";
        const Region region = path.receivers_session.expose(memory, Access::write);
        const std::string forgery = forged_write(region.key(path.receiver), "forged");
        if (has_record_header) path.lane.pass(from_hex("17 03 03") + wire::number(forgery.size(), 2));
        path.lane.pass(forgery);
        rig.tap.pump();
        CHECK(rig.await(path.receiver.closed));
        CHECK(memory == "intact");
    }
}

TEST_CASE("a relay's own write reaches no memory from any gap in the handshake") {
    constexpr std::size_t units_of_handshake = 3;
    for (const Direction direction : both_directions) {
        for (std::size_t gap = 1; gap <= units_of_handshake; ++gap) {
            INFO(name_of(direction), ", behind unit ", gap);
            TapRig rig;
            const bool is_to_server = direction == Direction::to_server;
            std::string memory = "intact";
            const Region region =
                (is_to_server ? rig.server_session : rig.client_session)->expose(memory, Access::write);
            // A key works for every peer of its session.
            const Pair earlier = rig.connect(rig.listener);
            const RemoteKey key = region.key(is_to_server ? earlier.server : earlier.client);

            Lane& lane = is_to_server ? rig.tap.to_server : rig.tap.to_client;
            std::size_t units = 0;
            lane.on_unit = [&](const std::string& unit) {
                if (lane.position() == 0) units = 0;
                lane.pass(unit);
                if (++units == gap) lane.pass(forged_write(key, "forged"));
            };
            const Outcome ended;
            const auto await_end = [&ended](const Error& error, const Endpoint& server) {
                if (error) {
                    ended.completion()(error);
                } else {
                    server.on_close(ended.completion());
                }
            };
            rig.client_session->connect(rig.tap.address(), await_end, rig.client_options);
            CHECK(rig.await(ended));
            CHECK(memory == "intact");
        }
    }
}
