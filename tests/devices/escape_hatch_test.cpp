#include "devices/lab.hpp"

#include <uvrdma/verbs.hpp>

using namespace test;

TEST_CASE_FIXTURE(LabRig, "the escape hatch gives the objects, and posts in order on a plain endpoint") {
    const LabDevice& device = on_each_device();
    const auto [server, client] = connect_plain();
    const verbs::Objects objects = verbs::objects(client);
    CHECK(objects.qp == objects.id->qp);
    CHECK(ibv_get_device_name(objects.pd->context->device) == device.name);

    std::string text = "foreign";
    ibv_mr* mr = ibv_reg_mr(objects.pd, text.data(), text.size(), 0);
    REQUIRE(mr);
    ibv_sge piece{reinterpret_cast<std::uintptr_t>(text.data()), static_cast<std::uint32_t>(text.size()), mr->lkey};
    ibv_send_wr request{};
    request.sg_list = &piece;
    request.num_sge = 1;
    request.opcode = IBV_WR_SEND;
    request.send_flags = IBV_SEND_SOLICITED;
    const Outcome posted;
    server.collect();
    client.send("before");
    verbs::post(client, request, posted.completion());
    client.send("after");
    CHECK_SUCCESS(await(posted));
    await_messages(server, 3);
    CHECK(server.messages == std::vector<std::string>{"before", "foreign", "after"});
    ibv_dereg_mr(mr);

    request.next = &request;
    check_error(thrown_by([&, endpoint = Endpoint(client)] { verbs::post(endpoint, request, {}); }),
                std::errc::invalid_argument, {"chain"});
}

TEST_CASE_FIXTURE(LabRig, "the escape hatch refuses framed, software and closed endpoints") {
    host = roce.host;
    const Pair framed = connect();
    const Outcome posted;
    verbs::post(framed.client, {}, posted.completion());
    check_error(await(posted), std::errc::not_supported, {"plain"});
    check_works(framed);
    framed.client.abort();
    check_error(thrown_by([&] { verbs::objects(framed.client); }), Errc::closed);

    server_options.transport = client_options.transport = Transport::software;
    const Pair software = connect();
    check_error(thrown_by([&] { verbs::objects(software.client); }), std::errc::not_supported, {"software"});
}

TEST_CASE_FIXTURE(LabRig, "post takes several scatter entries, as far as the device does") {
    const LabDevice& device = on_each_device();
    const Pair pair = connect_plain();
    std::string text = "abcdefghi";
    ibv_mr* mr = ibv_reg_mr(verbs::objects(pair.client).pd, text.data(), text.size(), 0);
    REQUIRE(mr);
    std::vector<ibv_sge> backwards;
    for (const char& letter : text) {
        backwards.insert(backwards.begin(), {reinterpret_cast<std::uintptr_t>(&letter), 1, mr->lkey});
    }
    const auto post = [&](ibv_wr_opcode opcode, int count) {
        ibv_send_wr request{};
        request.sg_list = backwards.data();
        request.num_sge = count;
        request.opcode = opcode;
        const Outcome posted;
        verbs::post(pair.client, request, posted.completion());
        return Error(await(posted));
    };
    pair.server.collect();
    CHECK_SUCCESS(post(IBV_WR_SEND, 3));
    await_messages(pair.server, 1);
    CHECK(pair.server.messages.front() == "ihg");
    check_error(thrown_by([&] { post(IBV_WR_SEND, 9); }), std::errc::invalid_argument, {"0 to 8"});
    if (device.type == "siw") {
        check_error(post(IBV_WR_SEND, 8), std::errc::invalid_argument, {"the device takes 6"});
        check_error(post(IBV_WR_RDMA_READ, 2), std::errc::invalid_argument, {"takes 1 in a read"});
    }
    check_works(pair);
    ibv_dereg_mr(mr);
}
