// The software transport's DDP and RDMAP (RFC 5041, RFC 5040), against a hand-played peer.

#include "support/raw_peer.hpp"

#include <set>

using namespace test;
using namespace test::wire;

namespace {

/// A plain server with 1,000 exposed bytes between guards, and a raw client that may have two reads outstanding.
struct WireRig : Rig {
    WireRig() : client(*this, listen_plain()) {
        client.crc = true;
        client.put(mpa_request(0x50, 2, from_hex("0002 0002")));
        client.take_mpa_frame();
        run_until([&] { return !accepted.empty(); });
        server().collect();
        key = region.key(server());
    }

    std::uint16_t listen_plain() {
        server_options = {.transport = Transport::software, .protocol = Protocol::plain, .receive_size = 100 * KiB};
        return listen().port();
    }

    Side& server() { return accepted.front(); }
    std::span<char> inside() { return std::span(memory).subspan(100, 1000); }

    const std::string original = pattern(1200);
    std::string memory = original;
    Region region = server_session->expose(inside(), Access::read_write);
    RemoteKey key;
    RawPeer client;
};

} // namespace

TEST_CASE_FIXTURE(WireRig, "a send may come in segments of any legal size, and may be solicited") {
    const std::string message = pattern(100 * KiB);
    std::size_t offset = 0;
    for (const std::size_t size : {0U, 1U, 2U, 3U, 0U, 65535U - 18U, 5U}) {
        client.put_segment(
            untagged({.opcode = send_solicited, .offset = offset, .last = false}, message.substr(offset, size)));
        offset += size;
    }
    client.put_segment(untagged({.opcode = send_solicited, .offset = offset}, message.substr(offset)));
    client.put_segment(untagged({.msn = 2}, ""));
    await_messages(server(), 2);
    CHECK((server().messages == std::vector<std::string>{message, ""}));
}

TEST_CASE_FIXTURE(WireRig, "writes and reads reach the first and the last byte") {
    client.put_segment(tagged(wire::write, key.rkey(), key.address(), "<", false));
    client.put_segment(tagged(wire::write, key.rkey(), key.address() + 999, ">"));
    client.put_segment(reading(1, key.rkey(), key.address(), 1000));
    const std::string expected = "<" + original.substr(101, 998) + ">";
    CHECK((client.take_segment() == tagged(read_response, 0x5151, 0x1000, expected)));
    CHECK((memory == original.substr(0, 100) + expected + original.substr(1100)));
}

TEST_CASE_FIXTURE(WireRig, "a send with invalidate revokes the key") {
    unsigned opcode = send_invalidate;
    SUBCASE("plain") {}
    SUBCASE("solicited") {
        opcode = send_solicited_invalidate;
    }
    client.put_segment(untagged({.opcode = opcode, .invalidate = key.rkey()}, "done with it"));
    await_messages(server(), 1);
    CHECK(region.key(server()).rkey() != key.rkey());
    client.put_segment(tagged(wire::write, key.rkey(), key.address(), "late"));
    CHECK(client.take_terminate() == 0x1100);
    CHECK((memory == original));
}

TEST_CASE_FIXTURE(WireRig, "atomics have RFC 7306's form, share the reads' queue and obey their masks") {
    alignas(8) std::array<std::uint64_t, 1> number{0x00000001ffffffff};
    const Region counter = server_session->expose(number, Access::read_write);
    const RemoteKey at = counter.key(server());
    const auto check_answer = [&](std::uint32_t msn, std::uint64_t old_value) {
        const std::string expected = untagged({.opcode = atomic_response, .queue = 3, .msn = msn},
                                              wire::number(0x77, 4) + wire::number(old_value, 8));
        CHECK(to_hex(client.take_segment()) == to_hex(expected));
    };
    client.put_segment(atomic(1, 0, at.rkey(), at.address(), {0x0000000100000001, 0x8000000080000000, 0, UINT64_MAX}));
    check_answer(1, 0x00000001ffffffff);
    CHECK(number[0] == 0x0000000200000000); // two additions of 32 bits, with no carry between them
    client.put_segment(reading(2, at.rkey(), at.address(), 0));
    client.take_segment();
    client.put_segment(atomic(3, 2, at.rkey(), at.address(), {0xabcd, 0xff00, 0x0000000211111111, 0xffffffff00000000}));
    check_answer(2, 0x0000000200000000);
    CHECK(number[0] == 0x000000020000ab00);
}

TEST_CASE("each violation gets a Terminate with its layer, type and code, and places no byte") {
    struct Case {
        const char* name;
        std::uint64_t expected;
        std::function<std::string(WireRig&, std::uint32_t, std::uint64_t)> segment;
    };
    const auto with = [](std::string segment, std::size_t index, int byte) {
        segment.at(index) = static_cast<char>(byte);
        return segment;
    };
    const auto exposed_as = [](WireRig& rig, Access access) {
        rig.region = rig.server_session->expose(rig.inside(), access);
        return rig.region.key(rig.server());
    };
    const std::vector<Case> cases{
        {"write, wrong key", 0x1100, [](auto&, auto stag, auto at) { return tagged(0, stag ^ 1, at, "x"); }},
        {"write, past the end", 0x1101, [](auto&, auto stag, auto at) { return tagged(0, stag, at + 999, "xy"); }},
        {"write, before the start", 0x1101, [](auto&, auto stag, auto at) { return tagged(0, stag, at - 1, "xy"); }},
        {"write, wraps", 0x1103, [](auto&, auto stag, auto) { return tagged(0, stag, UINT64_MAX, "xy"); }},
        {"write, no right", 0x0102,
         [&](auto& rig, auto, auto) {
             const RemoteKey key = exposed_as(rig, Access::read);
             return tagged(0, key.rkey(), key.address(), "x");
         }},
        {"read, wrong key", 0x0100, [](auto&, auto stag, auto at) { return reading(1, stag ^ 1, at, 1); }},
        {"read, past the end", 0x0101, [](auto&, auto stag, auto at) { return reading(1, stag, at, 1001); }},
        {"read, wraps", 0x0104, [](auto&, auto stag, auto) { return reading(1, stag, UINT64_MAX, 2); }},
        {"read, no right", 0x0102,
         [&](auto& rig, auto, auto) {
             const RemoteKey key = exposed_as(rig, Access::write);
             return reading(1, key.rkey(), key.address(), 1);
         }},
        {"atomic, wrong key", 0x0100, [](auto&, auto stag, auto at) { return atomic(1, 0, stag ^ 1, at + 4, {1}); }},
        {"atomic, past the end", 0x0101, [](auto&, auto stag, auto at) { return atomic(1, 0, stag, at + 996, {1}); }},
        {"atomic, misaligned", 0x0207, [](auto&, auto stag, auto at) { return atomic(1, 0, stag, at + 5, {1}); }},
        {"atomic, unknown", 0x0206, [](auto&, auto stag, auto at) { return atomic(1, 1, stag, at + 4, {1}); }},
        {"atomic, unasked answer", 0x0206,
         [](auto&, auto, auto) { return untagged({.opcode = atomic_response, .queue = 3}, std::string(12, 0)); }},
        {"invalidating a key that others hold", 0x0109,
         [](auto& rig, auto stag, auto) {
             rig.region.key(rig.connect_plain().server);
             return untagged({.opcode = send_invalidate, .invalidate = stag}, "");
         }},
        {"response to no read", 0x0206, [](auto&, auto stag, auto at) { return tagged(read_response, stag, at, "x"); }},
        {"unknown opcode", 0x0206, [](auto&, auto, auto) { return untagged({.opcode = 15}, ""); }},
        {"untagged write", 0x0206, [](auto&, auto, auto) { return untagged({.opcode = 0}, ""); }},
        {"RDMAP version", 0x0205, [&](auto&, auto, auto) { return with(untagged({}, ""), 1, 0x83); }},
        {"tagged DDP version", 0x1104,
         [&](auto&, auto stag, auto at) { return with(tagged(0, stag, at, "x"), 0, 0xc2); }},
        {"untagged DDP version", 0x1206, [&](auto&, auto, auto) { return with(untagged({}, ""), 0, 0x42); }},
        {"queue", 0x1201, [](auto&, auto, auto) { return untagged({.queue = 9}, ""); }},
        {"sequence number", 0x1203, [](auto&, auto, auto) { return untagged({.msn = 2}, ""); }},
        {"message offset", 0x1204, [](auto&, auto, auto) { return untagged({.offset = 1}, "x"); }},
        {"longer than the receive", 0x1205,
         [](auto& rig, auto, auto) {
             rig.client.put_segment(untagged({.last = false}, pattern(50 * KiB)));
             return untagged({.offset = 50 * KiB}, pattern(50 * KiB + 1));
         }},
        {"no header", 0x1000, [](auto&, auto, auto) { return std::string("short"); }},
    };
    for (const Case& entry : cases) {
        INFO(std::string(entry.name));
        WireRig rig;
        rig.client.put_segment(entry.segment(rig, rig.key.rkey(), rig.key.address()));
        CHECK(rig.client.take_terminate() == entry.expected);
        CHECK(rig.await(rig.server().closed));
        CHECK((rig.memory == rig.original));
    }
}

TEST_CASE_FIXTURE(WireRig, "a segment with a bad CRC places no byte") {
    std::string bytes = fpdu(tagged(wire::write, key.rkey(), key.address(), pattern(900, 5)), true);
    bytes[500] ^= 1;
    client.put(bytes.substr(0, 600));
    run_for(10ms);
    client.put(bytes.substr(600));
    CHECK(client.take_terminate() == 0x2002);
    CHECK((memory == original));
}

TEST_CASE_FIXTURE(WireRig, "more outstanding reads than agreed are terminated") {
    std::string three;
    for (std::uint32_t msn = 1; msn <= 3; ++msn) three += fpdu(reading(msn, key.rkey(), key.address(), 1000), true);
    client.put(three);
    CHECK(client.take_terminate() == 0x1202);
}

TEST_CASE_FIXTURE(WireRig, "the peer's Terminate becomes an error that gives its cause") {
    client.put_segment(untagged({.opcode = wire::terminate, .queue = 2}, from_hex("1101 0000")));
    check_error(await(server().closed), std::errc::permission_denied, {"outside a region", "0x1101"});
}

TEST_CASE_FIXTURE(WireRig, "keys follow no pattern, and do not give the memory's address away") {
    std::set<std::uint32_t> steps;
    std::uint32_t ones = 0;
    std::uint32_t zeros = 0;
    for (int index = 0; index < 100; ++index) {
        const Region exposed = server_session->expose(inside(), Access::read);
        const RemoteKey next = exposed.key(server());
        steps.insert(next.rkey() - std::exchange(key, next).rkey());
        ones |= next.rkey();
        zeros |= ~next.rkey();
        CHECK(next.address() != reinterpret_cast<std::uintptr_t>(inside().data()));
    }
    CHECK(steps.size() >= 99);
    CHECK((ones & zeros) == UINT32_MAX);
}
