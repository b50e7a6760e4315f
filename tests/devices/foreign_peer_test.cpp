// A plain endpoint against a peer on bare verbs, which does what uvrdma itself never would.

#include "devices/lab.hpp"
#include "support/bare_verbs.hpp"

#include <uvrdma/verbs.hpp>

using namespace test;

namespace {

struct ForeignRig : LabRig {
    ForeignRig() {
        host = roce.host;
        server_options.protocol = Protocol::plain;
    }

    Side& take_foreign_client(BareEnd::Depths depths = {1, 1}) {
        client.resolve(host, listen().port());
        client.create_queues();
        REQUIRE(client.try_request(depths));
        client.await(RDMA_CM_EVENT_ESTABLISHED);
        run_until([&] { return !accepted.empty(); });
        return accepted.front();
    }

    BareEnd client{[this] { run_for(1ms); }};
};

} // namespace

TEST_CASE_FIXTURE(ForeignRig, "a write with immediate data takes effect, is no message, and gives its receive back") {
    std::vector<std::string> log;
    server_session->on_log([&](std::string_view line) { log.emplace_back(line); });
    server_options.receive_count = 2;
    Side& server = take_foreign_client();
    server.collect();
    std::string memory(MiB, '.');
    const Region region = server_session->expose(memory, Access::write);
    const RemoteKey key = region.key(server);
    pattern(MiB).copy(client.memory.data(), MiB);
    for (const std::size_t size : {MiB, std::size_t{100}, std::size_t{1}}) {
        ibv_send_wr write = client.request(IBV_WR_RDMA_WRITE_WITH_IMM, size);
        BareEnd::aim(write, key.address(), key.rkey());
        REQUIRE(client.post(write) == 0);
        REQUIRE(client.next_completion().status == IBV_WC_SUCCESS);
    }
    REQUIRE(client.post(client.request(IBV_WR_SEND_WITH_IMM, 5)) == 0);
    await_messages(server, 1);
    CHECK((server.messages.front() == pattern(MiB).substr(0, 5)));
    CHECK((memory == pattern(MiB)));
    REQUIRE(log.size() == 1);
    CHECK(contains(log.front(), "immediate data is dropped"));
}

TEST_CASE_FIXTURE(ForeignRig, "immediate data is heard in this host's byte order") {
    Side& server = take_foreign_client();
    std::optional<std::uint32_t> heard;
    verbs::on_immediate(server, [&](const verbs::Immediate& immediate) { heard = immediate.value; });
    ibv_send_wr send = client.request(IBV_WR_SEND_WITH_IMM, 5);
    send.imm_data = htonl(0x0102'0304);
    REQUIRE(client.post(send) == 0);
    run_until([&] { return heard.has_value(); });
    CHECK(heard == 0x0102'0304);
}

TEST_CASE_FIXTURE(ForeignRig, "reads follow what the peer allows, whatever it asks for itself") {
    on_each_device();
    bool allows_reads = true;
    SUBCASE("it allows reads, and makes none") {}
    SUBCASE("it makes reads, and allows none") {
        allows_reads = false;
    }
    Side& server = take_foreign_client(allows_reads ? BareEnd::Depths{2, 0} : BareEnd::Depths{0, 2});
    server.collect();
    REQUIRE(client.post(client.request(IBV_WR_SEND, 1)) == 0);
    await_messages(server, 1);
    const RemoteKey key(reinterpret_cast<std::uintptr_t>(client.memory.data()), client.mr->rkey, 50 * KiB);
    const std::array<Outcome, 10> reads;
    for (const Outcome& read : reads) server.read(key, read.read_completion());
    for (const Outcome& read : reads) {
        if (allows_reads) {
            CHECK_SUCCESS(await(read));
        } else {
            check_error(await(read), std::errc::not_supported, {"allows no reads"});
        }
    }
}

TEST_CASE_FIXTURE(LabRig, "a sender that finds no receive is told to try again within a millisecond") {
    host = roce.host;
    const Pair pair = connect_plain();
    for (const Side* side : {&pair.client, &pair.server}) {
        ibv_qp_attr attributes{};
        ibv_qp_init_attr creation{};
        REQUIRE(ibv_query_qp(verbs::objects(*side).qp, &attributes, IBV_QP_MIN_RNR_TIMER, &creation) == 0);
        CHECK(attributes.min_rnr_timer == 12); // 0.64 ms
    }
}
