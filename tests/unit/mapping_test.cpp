#include "support/rig.hpp"
#include "transport/shm/mapping.hpp"

#include <list>

using namespace test;
using namespace uvrdma::detail;

TEST_CASE_FIXTURE(Rig, "a process with 30,000 mappings of rings keeps further connections on TCP") {
    const Descriptor file = shm::make_sealed_file();
    std::list<shm::Mapping> mappings;
    while (mappings.size() < 30'000) mappings.emplace_back(file);
    server_options = {};
    client_options = {};
    const Pair pair = connect();
    CHECK_FALSE(pair.client.shares_memory());
    CHECK(contains(pair.client.fallback_reason(), "30000 connections of one process"));
    check_works(pair);

    mappings.pop_back();
    mappings.pop_back(); // both sides are in this process
    CHECK(connect().client.shares_memory());
}
