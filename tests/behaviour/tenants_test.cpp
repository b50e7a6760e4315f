#include "support/secret_rig.hpp"

#include <future>
#include <map>
#include <thread>

using namespace test;

namespace {

/// A session of its own, with memory for its own clients alone.
struct Tenant {
    Tenant(Rig& rig, const Listener& listener, const std::string& name)
        : session(&rig.loop, {.secret = the_secret}), memory(name + "'s memory"),
          region(session.expose(memory, Access::read_write)),
          share(session.share(listener, [this](const Endpoint& peer) { clients.push_back(peer); },
                              {.handed_only = true})) {}

    Session session;
    std::string memory;
    Region region;
    std::vector<Endpoint> clients;
    Listener share;
};

/// One port, on which each client names its tenant.
struct TenantsRig : SecretRig {
    TenantsRig() {
        for (const char* name : {"red", "blue"}) tenants.try_emplace(name, *this, listener, name);
        listener.on_request([this](const Request& request) { route(request); });
    }

    void route(const Request& request) {
        const auto tenant = tenants.find(request.private_data());
        if (tenant == tenants.end()) {
            request.accept();
        } else {
            request.hand_to(tenant->second.share);
        }
    }

    Dialled dial_as(const std::string& tenant) {
        client_options.private_data = tenant;
        return dial(listener.address());
    }

    Side& connect_as(const std::string& tenant) {
        const std::size_t before = tenants.at(tenant).clients.size();
        const Dialled dialled = dial_as(tenant);
        REQUIRE_MESSAGE(!dialled.error, dialled.error);
        run_until([&] { return tenants.at(tenant).clients.size() > before; });
        return connected.emplace_back(dialled.endpoint);
    }

    Listener listen_for_two() {
        server_options.max_handshakes = 2;
        return listen();
    }

    Listener listener = listen_for_two();
    std::map<std::string, Tenant> tenants;
};

} // namespace

TEST_SUITE_BEGIN(connects_with_secret);

TEST_CASE_FIXTURE(TenantsRig, "one tenant's key is worthless to another on the same port") {
    const Side& red = connect_as("red");
    Tenant& owner = tenants.at("red");
    const RemoteKey key = owner.region.key(owner.clients[0]);
    const Outcome own;
    red.read(key, own.read_completion());
    CHECK_SUCCESS(await(own));
    CHECK(own.data() == "red's memory");

    const Outcome stolen;
    connect_as("blue").read(key, stolen.read_completion());
    CHECK(await(stolen));
    CHECK(stolen.data().empty());
    const Side& writer = connect_as("blue");
    writer.write(key, "blue");
    CHECK(await(writer.closed));
    CHECK(owner.memory == "red's memory");
    CHECK(red.is_open());
    CHECK(accepted.empty());
}

TEST_CASE_FIXTURE(TenantsRig, "a share for handed clients gets none in turn") {
    SUBCASE("the listener decides") {}
    SUBCASE("nobody decides") {
        listener.on_request(nullptr);
    }
    for (int count = 0; count < 4; ++count) check_works(connect(listener));
    for (const auto& [name, tenant] : tenants) CHECK(tenant.clients.empty());
}

TEST_CASE_FIXTURE(TenantsRig, "a tenant can decide on a handed client, and answer with a key of its own") {
    Tenant& owner = tenants.at("red");
    owner.share.on_request([&](const Request& request) {
        check_error(thrown_by([&] { request.hand_to(owner.share); }), std::errc::invalid_argument, {"before"});
        const auto bytes = owner.region.key(request).to_bytes();
        request.accept({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    });
    const Side& red = connect_as("red");
    const Outcome read;
    red.read(RemoteKey::from_bytes(bytes_of(red.private_data())), read.read_completion());
    CHECK_SUCCESS(await(read));
    CHECK(read.data() == "red's memory");
}

TEST_CASE_FIXTURE(TenantsRig, "a client whose tenant is closed or full is rejected, and is served nowhere else") {
    const Listener share = tenants.at("red").share;
    Rig never_run;
    Tenant stuck(never_run, listener, "stuck");
    int handed = 0;
    std::string cause = "closed";
    SUBCASE("closed before") {
        share.close();
    }
    SUBCASE("closed while it decides") {
        share.on_request([&](const Request&) { share.close(); });
    }
    SUBCASE("full, because its loop is stuck") {
        listener.on_request([&](const Request& request) {
            request.hand_to(stuck.share);
            ++handed;
        });
        for (int count = 0; count < 2; ++count) {
            client_session->connect(
                listener.address(), [](const Error&, const Endpoint&) {}, client_options);
        }
        run_until([&] { return handed == 2; });
        cause = "max_handshakes";
    }
    check_error(dial_as("red").error, Errc::rejected, {cause});
    CHECK(accepted.empty());
    CHECK(tenants.at("blue").clients.empty());
}

TEST_CASE_FIXTURE(TenantsRig, "hand_to takes only a share of the same listener, and no client that has a key") {
    const Listener elsewhere = client_session->share(listen(), [](const Endpoint&) {});
    std::string memory = "the listener's";
    const Region region = server_session->expose(memory, Access::read);
    const Listener share = tenants.at("red").share;
    listener.on_request([&](const Request& request) {
        for (const Listener& wrong : {listener, elsewhere}) {
            check_error(thrown_by([&] { request.hand_to(wrong); }), std::errc::invalid_argument, {"Session::share"});
        }
        check_error(thrown_by([&] { request.hand_to({}); }), Errc::closed);
        region.key(request);
        check_error(thrown_by([&] { request.hand_to(share); }), std::errc::invalid_argument, {"key"});
        request.accept();
        request.hand_to(share); // only the first answer counts
    });
    check_works(connect(listener));
}

TEST_CASE_FIXTURE(SecretRig, "a handed client is accepted on its tenant's thread") {
    const Listener listener = listen();
    std::promise<Listener> seated;
    std::vector<std::thread::id> served_on;
    std::jthread worker([&] {
        uv_loop_t own{};
        uv_loop_init(&own);
        {
            Session session(&own, {.secret = the_secret});
            const auto serve = [&](const Endpoint& peer) {
                served_on.push_back(std::this_thread::get_id());
                peer.close();
            };
            seated.set_value(session.share(listener, serve, {.handed_only = true}));
            uv_run(&own, UV_RUN_DEFAULT); // until the listener has closed
        }
        uv_run(&own, UV_RUN_DEFAULT);
        uv_loop_close(&own);
    });
    const std::thread::id workers_id = worker.get_id();
    listener.on_request([share = seated.get_future().get()](const Request& request) { request.hand_to(share); });
    for (int count = 0; count < 5; ++count) CHECK_SUCCESS(await(Side(dial(listener.address()).endpoint).closed));
    listener.close();
    worker.join();
    CHECK(served_on == std::vector(5, workers_id));
}

TEST_SUITE_END();
