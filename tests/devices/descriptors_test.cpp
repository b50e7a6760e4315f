// This is not among the deployments, because UBSan needs descriptors of its own to check a virtual call.

#include "connecting/thread_ban.hpp"
#include "deployment/server_rig.hpp"
#include "support/descriptor_hog.hpp"

using namespace test;

TEST_CASE("a shortage of descriptors is named as the cause, and verbs works once it is over") {
    const auto variant = in_own_process({"1", "2", "3", "5", "6"});
    if (!variant) return;
    ServerRig rig;
    std::optional<DescriptorHog> hog(std::in_place, std::stoul(*variant));
    const std::string address = rig.listen_at(roce.host + ":0").address();
    rig.run_for(50ms);
    const Dialled dialled = rig.dial(address);
    const std::string said = dialled.error.message() + dialled.endpoint.fallback_reason() + rig.log;
    CHECK_MESSAGE(contains(said, "open files"), said);
    CHECK_MESSAGE(!contains(said, "no RDMA device"), said);
    rig.check_loop_sleeps();

    hog.reset();
    rig.await_listening(roce.name, address);
    rig.check_on_verbs(address);
}

TEST_CASE("a client on iWARP that cannot start a thread says so, and verbs works once it can") {
    if (!in_own_process()) return;
    ServerRig rig;
    const std::string address = rig.listen_at(iwarp.host + ":0").address();
    std::optional<ThreadBan> ban(std::in_place);
    rig.client_options.transport = Transport::verbs;
    check_error(rig.dial(address).error, std::errc::resource_unavailable_try_again, {"cannot start a thread"});
    rig.check_loop_sleeps();

    ban.reset();
    rig.check_on_verbs(address);
}

TEST_CASE("a listener on iWARP that cannot start a thread turns the client away, and serves once it can") {
    if (!in_own_process()) return;
    ServerRig rig;
    rig.server_options.transport = Transport::verbs;
    const std::string address = rig.listen_at(iwarp.host + ":0").address();
    std::optional<ThreadBan> ban(std::in_place);
    rig.client_options.transport = Transport::software; // it needs no thread
    check_error(rig.dial(address).error, Errc::rejected, {"cannot start a thread"});
    CHECK_MESSAGE(contains(rig.log, "this process cannot start a thread"), rig.log);

    ban.reset();
    rig.client_options.transport = Transport::verbs;
    rig.check_on_verbs(address);
}

TEST_CASE_FIXTURE(LabRig, "more iWARP handshakes than there are threads for them all succeed") {
    host = iwarp.host;
    client_options.timeout = server_options.timeout = 120s;
    const Listener listener = listen();
    const std::vector<Outcome> outcomes(150);
    for (const Outcome& outcome : outcomes) {
        client_session->connect(
            listener.address(),
            [done = outcome.completion()](const Error& error, const Endpoint&) mutable { done(error); },
            client_options);
    }
    for (const Outcome& outcome : outcomes) CHECK_SUCCESS(await(outcome));
}
