// The tutorial's recipe for a call that carries a key and then times out.

#include "support/calls_rig.hpp"

#include <algorithm>

using namespace test;

namespace {

using Pages = std::vector<std::span<char>>;

void fetch(uvrdma::Session& session, const uvrdma::Calls& server, Pages& free_pages, std::chrono::milliseconds timeout,
           Callback<void(const Error&, Buffer)> done) {
    const std::span<char> page = free_pages.back();
    free_pages.pop_back();
    uvrdma::Region region = session.expose(page, uvrdma::Access::write);
    const uvrdma::RemoteKey key = region.key(server.endpoint());
    auto release = [region = std::move(region), page, &free_pages]() mutable {
        region = {}; // revokes the key
        free_pages.push_back(page);
    };
    server.call(7, key, std::move(done), {.timeout = timeout, .on_settled = std::move(release)});
}

/// Its client has one page. Its server does nothing until the test says so, and so is late for any timeout.
struct PageRig : CallsRig {
    static constexpr std::size_t size = 8 * KiB;

    PageRig() { open(); }

    void write_to_page(const Call& call) const {
        server.endpoint().write(RemoteKey::from_bytes(call.request()), answer);
    }
    void reuse_page() { std::ranges::copy(next_data, page.begin()); }

    /// A write with a revoked key ends the connection, with the calls on it, and leaves the page alone.
    void check_write_is_refused(const Call& late) {
        const Outcome bystander = call("bystander");
        write_to_page(late);
        CHECK(await(bystander));
        CHECK_FALSE(client.endpoint().is_open());
        CHECK((page == next_data));
    }

    const std::string answer = pattern(size, 1);
    const std::string next_data = pattern(size, 2);
    std::string page = std::string(size, '\0');
    Pages free_pages{std::span(page)};
};

} // namespace

TEST_CASE_FIXTURE(PageRig, "the recipe has the data in place when a call ends in time") {
    std::string seen;
    fetch(*client_session, client, free_pages, 1h, [&](const Error& error, Buffer) {
        CHECK_SUCCESS(error);
        CHECK(free_pages.empty());
        seen = page;
    });
    write_to_page(await_call(0));
    asked[0].reply();
    run_until([&] { return !free_pages.empty(); });
    CHECK((seen == answer));
}

TEST_CASE_FIXTURE(PageRig, "the recipe keeps a page out of use until a late server is done with it") {
    const Outcome fetched;
    fetch(*client_session, client, free_pages, 10ms, fetched.read_completion());
    const Call& late = await_call(0);
    check_error(await(fetched), std::errc::timed_out);

    write_to_page(late);
    check_calls_work(); // its reply comes behind the write
    CHECK((page == answer));
    CHECK(free_pages.empty());

    late.reply();
    run_until([&] { return !free_pages.empty(); });
    reuse_page();
    check_calls_work();
    CHECK((page == next_data));
    check_write_is_refused(late); // as from a server that uses the key after its answer
}

TEST_CASE_FIXTURE(PageRig, "the recipe gets the page back when the connection of a silent server ends") {
    const Outcome fetched;
    fetch(*client_session, client, free_pages, 10ms, fetched.read_completion());
    await_call(0);
    check_error(await(fetched), std::errc::timed_out);
    client.abort();
    run_until([&] { return !free_pages.empty(); });
}

TEST_CASE_FIXTURE(PageRig, "a late write lands in a page that is reused at the timeout, unless its region is gone") {
    Region region = client_session->expose(page, Access::write);
    const Outcome fetched = call(region.key(client.endpoint()), {.timeout = 10ms});
    const Call& late = await_call(0);
    check_error(await(fetched), std::errc::timed_out);

    SUBCASE("the region stays") {
        reuse_page();
        write_to_page(late);
        check_calls_work();
        CHECK((page == answer));
    }
    SUBCASE("the region is destroyed") {
        region = {};
        reuse_page();
        check_write_is_refused(late);
    }
}
