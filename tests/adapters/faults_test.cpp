// What adapters and their networks do now and then, and rxe and siw never. The shim stages each.

#include "adapters/shim/shim.hpp"
#include "devices/lab.hpp"
#include "support/own_process.hpp"
#include "support/process.hpp"
#include "support/subscriber.hpp"

#include <uvrdma/verbs.hpp>

#include <sys/mman.h>

#include <csignal>
#include <future>
#include <set>

using namespace test;

namespace {

struct FaultRig : LabRig {
    FaultRig() { host = roce.host; }
    ~FaultRig() { shim::faults() = {}; }
};

/// The command for a peer under an adapter profile.
std::vector<std::string> peer_under(const std::string& profile, std::vector<std::string> runner,
                                    const std::vector<std::string>& arguments) {
    runner.insert(runner.end(), {"env", "LD_PRELOAD=" + built("tests/adapter_shim.so"), "TEST_ADAPTER=" + profile});
    for (std::string& word : on_transport(Transport::verbs, "tests/peer", arguments)) runner.push_back(std::move(word));
    return runner;
}

} // namespace

TEST_CASE_FIXTURE(FaultRig, "a completion with another opcode, length or id than was posted ends the connection") {
    on_each_device();
    const auto [server, client] = connect_plain();
    check_works({server, client});
    std::string memory = pattern(100);
    const Region region = server_session->expose(memory, Access::read);
    ibv_wc_opcode victim = IBV_WC_RECV;
    std::function<void(ibv_wc&)> spoil = [](ibv_wc& completion) { completion.byte_len = 4097; };
    SUBCASE("a receive that is longer than its buffer") {}
    SUBCASE("a receive with a send's opcode") {
        spoil = [](ibv_wc& completion) { completion.opcode = IBV_WC_SEND; };
    }
    SUBCASE("a receive that was never posted") {
        spoil = [](ibv_wc& completion) { completion.wr_id += 1000; };
    }
    SUBCASE("a short read") {
        victim = IBV_WC_RDMA_READ;
        spoil = [](ibv_wc& completion) { completion.byte_len = 99; };
    }
    SUBCASE("a read with a write's opcode") {
        victim = IBV_WC_RDMA_READ;
        spoil = [](ibv_wc& completion) { completion.opcode = IBV_WC_RDMA_WRITE; };
    }
    SUBCASE("a read that was never posted") {
        victim = IBV_WC_RDMA_READ;
        spoil = [](ibv_wc& completion) { completion.wr_id += 1000; };
    }
    shim::faults().on_completion = [&](ibv_wc& completion) {
        if (completion.status == IBV_WC_SUCCESS && completion.opcode == victim && spoil) {
            std::exchange(spoil, {})(completion);
        }
    };
    if (victim == IBV_WC_RECV) {
        client.send("spoilt");
        client.send("after the gap");
        check_error(await(server.closed), std::errc::io_error, {"fits no request"});
        CHECK(server.messages.size() == 1);
    } else {
        const Outcome read;
        client.read(region.key(server), read.read_completion());
        check_error(await(read), std::errc::io_error, {"fits no request"});
    }
}

TEST_CASE_FIXTURE(FaultRig, "a request that the peer's host takes for a stale connection is made again") {
    choose_freely();
    int refusals = 1;
    SUBCASE("once") {}
    SUBCASE("for ever") {
        refusals = 100;
    }
    const bool recovers = refusals == 1;
    const Listener listener = listen();
    bool is_on_verbs = false;
    listener.on_request([&](const Request& request) {
        const bool refuses = std::exchange(is_on_verbs, false) && refusals-- > 0;
        if (refuses) {
            request.reject();
        } else {
            request.accept();
        }
    });
    shim::faults().on_event = [&](rdma_cm_event& event) {
        if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) is_on_verbs = true;
        if (event.event == RDMA_CM_EVENT_REJECTED) event.status = 10;
    };
    const Pair pair = connect(listener);
    CHECK(refusals == (recovers ? -1 : 97));
    // After the third refusal it has fallen back, and has then moved to the adapter by invitation.
    CHECK(pair.client.transport() == Transport::verbs);
    if (recovers) return;
    client_options.transport = Transport::verbs;
    check_error(dial(listener.address()).error, std::errc::connection_refused, {"earlier connection"});
}

TEST_CASE_FIXTURE(FaultRig, "a client whose attempt on verbs has just missed the listener ends up on the adapter") {
    choose_freely();
    const LabDevice& device = on_each_device();
    const Listener listener = listen();
    int missed = 0;
    shim::faults().on_event = [&](rdma_cm_event& event) {
        if (event.event != RDMA_CM_EVENT_ROUTE_RESOLVED || missed++ != 0) return;
        event.event = RDMA_CM_EVENT_REJECTED;
        event.status = -ECONNREFUSED;
    };
    const Pair pair = connect(listener);
    CHECK(missed == 2);
    CHECK_MESSAGE(pair.client.device() == device.name, pair.client.fallback_reason());
    CHECK(pair.server.device() == device.name);
    check_works(pair);
}

TEST_CASE_FIXTURE(FaultRig, "a device that has no queue pair left is not taken for a low limit, and software serves") {
    choose_freely();
    int spared = 0;
    SUBCASE("at the client") {}
    SUBCASE("at the server") {
        spared = 1;
    }
    shim::faults().before_create_qp = [&] { return spared-- > 0 ? 0 : ENOMEM; };
    const Pair pair = connect();
    CHECK(pair.client.transport() == Transport::software);
    const std::string reason = pair.client.fallback_reason();
    CHECK_MESSAGE((contains(reason, "no queues left") && !contains(reason, "limit")), reason);
    check_works(pair);

    shim::faults() = {};
    const Pair later = connect();
    ibv_qp_attr attributes{};
    ibv_qp_init_attr creation{};
    REQUIRE(ibv_query_qp(verbs::objects(later.client).qp, &attributes, IBV_QP_CAP, &creation) == 0);
    CHECK(creation.cap.max_inline_data >= 128); // the shortage has left no mark
}

TEST_CASE_FIXTURE(FaultRig, "sessions take different completion vectors") {
    std::set<int> vectors;
    shim::faults().on_create_cq = [&](int vector) { vectors.insert(vector); };
    const Pair pair = connect();
    REQUIRE(verbs::objects(pair.client).pd->context->num_comp_vectors > 1);
    CHECK(vectors.size() == 2);
    check_works(pair);
}

TEST_CASE_FIXTURE(FaultRig, "the loop goes on while an iWARP adapter sleeps in rdma_accept") {
    host = iwarp.host;
    const Pair bystander = connect();
    std::promise<void> may_wake;
    std::atomic<bool> is_asleep = false;
    std::atomic<bool> was_woken = false;
    shim::faults().before_accept = [&] {
        is_asleep = true;
        was_woken = may_wake.get_future().wait_for(20s) == std::future_status::ready;
    };
    const Outcome connected_late;
    client_session->connect(
        listen().address(),
        [done = connected_late.completion()](const Error& error, const Endpoint&) mutable { done(error); },
        client_options);
    poll_until([&] { return is_asleep.load(); });
    check_works(bystander);
    may_wake.set_value();
    CHECK_SUCCESS(await(connected_late));
    CHECK(was_woken);
}

TEST_CASE_FIXTURE(FaultRig, "a turn of the loop makes few queue pairs, however many wait to be made") {
    const Listener listener = listen();
    int in_this_turn = 0;
    int most = 0;
    shim::faults().before_create_qp = [&] {
        most = std::max(most, ++in_this_turn);
        uv_sleep(3);
        return 0;
    };
    for (int count = 0; count < 20; ++count) {
        client_session->connect(
            listener.address(), [](const Error&, const Endpoint&) {}, client_options);
    }
    run_until([&] {
        in_this_turn = 0;
        return accepted.size() == 20;
    });
    CHECK(most <= 2); // one for each of the two sessions
}

TEST_CASE_FIXTURE(FaultRig,
                  "beside an adapter whose ports are mapped, software is served and a taken port is an error") {
    shim::faults().maps_ports = true;
    server_options.transport = Transport::automatic;
    client_options.transport = Transport::software;
    host = iwarp.host;
    const Listener listener = listen();
    CHECK(connect(listener).server.transport() == Transport::software);
    listener.close();

    const Listener other_program = client_session->listen(
        listener.address(), [](const Endpoint&) {}, client_options);
    for (const std::string& address : {listener.address(), ":" + std::to_string(listener.port())}) {
        check_error(thrown_by([&] {
                        server_session->listen(
                            address, [](const Endpoint&) {}, server_options);
                    }),
                    std::errc::address_in_use);
    }
}

TEST_CASE_FIXTURE(FaultRig, "a group joins again when the network drops its membership") {
    rdma_cm_event joined{};
    int joins = 0;
    shim::faults().on_event = [&](rdma_cm_event& event) {
        if (event.event != RDMA_CM_EVENT_MULTICAST_JOIN) return;
        joined = event;
        if (++joins != 2) return;
        event.event = RDMA_CM_EVENT_MULTICAST_ERROR; // the new subnet manager is not ready yet
        event.status = -ETIMEDOUT;
    };
    const Subscriber member(*this, server_session->join(own_group(), group_options_on(roce)));
    REQUIRE(ibv_detach_mcast(joined.id->qp, &joined.param.ud.ah_attr.grh.dgid, joined.param.ud.ah_attr.dlid) == 0);
    joined.event = RDMA_CM_EVENT_MULTICAST_ERROR;
    joined.status = -ENETRESET;
    shim::faults().next_event = joined;
    connect(); // a real event makes the session look
    member.send("queued meanwhile");
    run_until([&] { return !member.messages.empty() || !member.is_open(); });
    CHECK(joins == 3);
    CHECK((member.messages == std::vector<std::string>{"queued meanwhile"}));
}

TEST_CASE_FIXTURE(FaultRig, "a group takes a message that its driver reports as a write") {
    const Subscriber member(*this, server_session->join(own_group(), group_options_on(roce)));
    shim::faults().on_completion = [](ibv_wc& completion) {
        if (completion.opcode == IBV_WC_RECV) completion.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
    };
    member.send("news");
    run_until([&] { return !member.messages.empty() || !member.is_open(); });
    CHECK((member.messages == std::vector<std::string>{"news"}));
}

TEST_CASE_FIXTURE(FaultRig, "a message that is longer than what arrived shows nothing of an earlier connection") {
    server_options.receive_count = 4;
    // These keep the memory registered that the receives of a session's connections share.
    for (int count = 0; count < 4; ++count) connect_plain();
    const Pair earlier = connect_plain();
    earlier.server.collect();
    for (std::size_t count = 1; count <= 4; ++count) {
        earlier.client.send(std::string(3000, 's'));
        await_messages(earlier.server, count);
    }
    earlier.client.close();
    await(earlier.server.closed);

    const Pair later = connect_plain();
    later.server.collect();
    shim::faults().on_completion = [](ibv_wc& completion) {
        if (completion.opcode == IBV_WC_RECV && completion.byte_len == 1) completion.byte_len = 3000;
    };
    for (int count = 0; count < 4; ++count) later.client.send("x");
    await_messages(later.server, 4);
    constexpr std::size_t mark_size = 8; // each receive begins with this link's own random bytes
    for (const std::string& message : later.server.messages) {
        CHECK(message.front() == 'x');
        CHECK(message.substr(1, mark_size - 1) != std::string(mark_size - 1, 's'));
        CHECK((message.substr(mark_size) == std::string(3000 - mark_size, '\0')));
    }
}

TEST_CASE("memory that is kept from children stays so when it is exposed, if libibverbs hides nothing") {
    if (!in_own_process()) return;
    FaultRig rig;
    shim::faults().ignores_fork_init = true;
    const Pair pair = rig.connect();
    void* memory = mmap(nullptr, 64 * KiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(madvise(memory, 64 * KiB, MADV_DONTFORK) == 0);
    const Region region = rig.server_session->expose(std::span(static_cast<char*>(memory), 64 * KiB), Access::read);
    region.key(pair.server);
    const auto die_unless_mapped = [&] {
        if (msync(memory, 64 * KiB, MS_ASYNC) != 0) std::raise(SIGKILL);
    };
    CHECK(signal_that_ends(die_unless_mapped) == SIGKILL);
}

TEST_CASE_FIXTURE(FaultRig, "uvrdma check fails on an adapter that ignores the upper bits of an address") {
    const auto check_with = [](const std::vector<std::string>& arguments) {
        std::vector<std::string> command{"env", "LD_PRELOAD=" + built("tests/adapter_shim.so"), "TEST_ADDRESS_BITS=48"};
        const std::vector<std::string> tool = on_transport(Transport::verbs, "sample_app/tool/uvrdma", arguments);
        command.insert(command.end(), tool.begin(), tool.end());
        return command;
    };
    Child server(check_with({"check", "--listen", host + ":7495"}));
    await_line(server, "listening on ");
    Child client(check_with({"check", host + ":7495"}));
    CHECK(await(client, 300s) == 1);
    const std::string output = client.output();
    CHECK_MESSAGE(contains(output, "FAIL read with a wrong bit 48"), output);
    CHECK_MESSAGE(contains(output, "FAIL write with a wrong bit 62"), output);
    CHECK_MESSAGE(!contains(output, "wrong bit 32"), output);
}

TEST_CASE_FIXTURE(FaultRig, "an atomic on a peer whose adapter has none is not supported, and ends nothing") {
    std::optional<Child> peer;
    Endpoint other;
    SUBCASE("the peer listens") {
        Child& server = peer.emplace(peer_under("bnxt_re", {}, {"serve", host + ":0", "flood"}));
        other = dial(await_line(server, "listening on ")).endpoint;
    }
    SUBCASE("the peer connects") {
        peer.emplace(peer_under("bnxt_re", {}, {"call", listen().address(), "flood"}));
        run_until([&] { return !accepted.empty(); });
        other = accepted.front();
    }
    std::optional<RemoteKey> key;
    other.recv([&](Buffer message) {
        key = RemoteKey::from_bytes(message);
        other.pause();
    });
    run_until([&] { return key.has_value(); });
    const Outcome added;
    const Outcome read;
    const RemoteKey aligned = key->slice(8 - key->address() % 8, 8);
    other.fetch_add(aligned, 1,
                    [done = added.completion()](const Error& error, std::uint64_t) mutable { done(error); });
    other.read(aligned, read.read_completion());
    check_error(await(added), std::errc::not_supported, {"the peer's device has no atomics"});
    CHECK_SUCCESS(await(read));
}

TEST_CASE_FIXTURE(FaultRig,
                  "rings count as locked memory: 8 MiB hold 500 connections, and then the error counts them") {
    Child server(peer_under("mlx5", as_ordinary_user(8 * MiB), {"serve", host + ":0", "echo"}));
    const std::string address = await_line(server, "listening on ");
    Error refusal;
    while (!refusal) {
        const Dialled dialled = dial(address);
        refusal = dialled.error;
        if (!refusal) connected.emplace_back(dialled.endpoint).collect();
        if (refusal || connected.size() != 60) continue;
        for (const Side& client : connected) client.send(pattern(100 * KiB));
        for (const Side& client : connected) await_messages(client, 1);
    }
    MESSAGE(connected.size(), " connections, then: ", refusal);
    CHECK(connected.size() >= 500);
    CHECK(connected.size() <= 8 * MiB / (12 * KiB)); // a page of buffers, and two of rings
    check_error(refusal, Errc::rejected, {"locked-memory limit is 8 MiB"});
}
