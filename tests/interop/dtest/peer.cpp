#include "peer.hpp"

#include <endian.h>

#include <cstring>
#include <numeric>
#include <random>

namespace dtest {
namespace {

using namespace uvrdma;

/// How uDAPL names memory in a message. Its fields are big-endian.
struct Triplet {
    std::uint64_t address;
    std::uint32_t size;
    std::uint32_t rkey;
};

void require(bool is_met, const std::string& complaint) {
    if (!is_met) throw Error(std::errc::bad_message, complaint);
}

std::string encode_triplet(const RemoteKey& key) {
    const Triplet triplet{htobe64(key.address()), htobe32(static_cast<std::uint32_t>(key.size())), htobe32(key.rkey())};
    return {reinterpret_cast<const char*>(&triplet), sizeof triplet};
}

RemoteKey decode_triplet(const Buffer& message) {
    require(message.size() == sizeof(Triplet), "dtest's message is no triplet");
    Triplet triplet{};
    std::memcpy(&triplet, message.data(), sizeof triplet);
    require(be32toh(triplet.size) == block_size, "dtest's block has another size");
    return {be64toh(triplet.address), be32toh(triplet.rkey), block_size};
}

Role opposite_of(Role role) {
    return role == Role::server ? Role::client : Role::server;
}

std::string name_of(Role role) {
    return role == Role::server ? "server" : "client";
}

std::string private_data_of(Role role) {
    std::string bytes(48, '\0');
    std::iota(bytes.begin(), bytes.end(), role == Role::server ? '\2' : '\1');
    return bytes;
}

char ping_mark_of(Role role) {
    return role == Role::server ? '\xaa' : '\x55';
}

/// `block`, with `text` and a zero in place of its first bytes.
std::string headed(const std::string& text, std::string block) {
    block.replace(0, text.size() + 1, text + '\0');
    return block;
}

std::string random_block(unsigned seed) {
    std::mt19937 random(seed);
    std::string block(block_size, '\0');
    for (char& byte : block) byte = static_cast<char>(random());
    return block;
}

} // namespace

Options options_for(Role role) {
    Options options{.transport = Transport::verbs,
                    .protocol = Protocol::plain,
                    .private_data = private_data_of(role),
                    .receive_size = block_size};
    // If siw overlooks the client's first message, the answer to ours wakes it.
    if (role == Role::server) options.speak_first_after = std::chrono::milliseconds(500);
    return options;
}

Peer::Peer(Session& session, const Endpoint& dtest, Role role)
    : dtest_(dtest), role_(role), written_(headed("written by uvrdma", random_block(1))), sink_(block_size, '\0'),
      source_(headed("read from uvrdma", random_block(2))), sink_region_(session.expose(sink_, Access::write)),
      source_region_(session.expose(source_, Access::read)) {}

coro::Task<> Peer::write_and_read() {
    const Role other = opposite_of(role_);
    require(dtest_.private_data().starts_with(private_data_of(other)), "dtest's private data is wrong");

    co_await dtest_.send(encode_triplet(sink_region_.key(dtest_)));
    const RemoteKey target = decode_triplet(co_await dtest_.recv());
    co_await dtest_.write(target, written_);

    // A triplet also says that its sender has finished a step. dtest reads from the latest one that it got.
    co_await dtest_.send(encode_triplet(source_region_.key(dtest_)));
    const RemoteKey source = decode_triplet(co_await dtest_.recv());
    const std::string expected = headed(name_of(other) + " RDMA write data...", std::string(block_size, 'b'));
    require(sink_ == expected, "dtest's write has wrong bytes");

    co_await check_read(source);
    co_await dtest_.send(encode_triplet(source_region_.key(dtest_)));
}

/// dtest puts its text over the start of what this side wrote, so the read checks that write too.
coro::Task<> Peer::check_read(RemoteKey source) {
    // Only dtest's last triplet shows that the text is there. It leaves the memory alone until it has ours.
    require(decode_triplet(co_await dtest_.recv()) == source, "dtest's triplet has changed");
    const Buffer block = co_await dtest_.read(source);
    const std::string expected = headed(name_of(opposite_of(role_)) + " RDMA read data...", written_);
    require(block.text() == expected, "the read from dtest has wrong bytes");
}

coro::Task<> Peer::ping_pong() {
    const std::string ping(block_size, ping_mark_of(role_));
    for (int round = 0; round < ping_count; ++round) {
        if (role_ == Role::server) co_await check_ping(round);
        co_await dtest_.send(ping);
        if (role_ == Role::client) co_await check_ping(round);
    }
    if (role_ == Role::client) dtest_.close();
    co_await dtest_.closed();
}

/// dtest sends its first ping from the memory that it read into, which checks that read. It fills no other ping.
coro::Task<> Peer::check_ping(int round) {
    const Buffer ping = co_await dtest_.recv();
    require(ping.size() == block_size, "dtest's ping has another size");
    require(ping.text().front() == ping_mark_of(opposite_of(role_)), "dtest's ping has the wrong mark");
    if (round == 0) require(ping.text().substr(1) == source_.substr(1), "dtest has read wrong bytes");
}

} // namespace dtest
