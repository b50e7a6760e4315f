#include "support/subscriber.hpp"

using namespace test;

namespace {

struct GroupRig : Rig {
    GroupRig() { drop_secret(); }

    Group join() { return server_session->join(own_group(), options); }
    Group join_to_send() {
        GroupOptions own = options;
        own.send_only = true;
        return client_session->join(own_group(), own);
    }

    void await_count(const Subscriber& subscriber, std::size_t count) {
        run_until([&] { return subscriber.messages.size() >= count; });
    }

    GroupOptions options{.transport = setting().is_roce() ? Transport::verbs : Transport::software,
                         .network_interface = host};
};

} // namespace

TEST_CASE_FIXTURE(GroupRig, "three subscribers each get a message, and one that has left gets no more") {
    std::deque<Subscriber> subscribers;
    for (int count = 0; count < 3; ++count) subscribers.emplace_back(*this, join());
    const Group publisher = join_to_send();
    CHECK(publisher.transport() == options.transport);
    CHECK(publisher.fallback_reason().empty());
    publisher.send("to all"); // before it has joined
    for (const Subscriber& subscriber : subscribers) await_count(subscriber, 1);

    subscribers[0].leave();
    CHECK_SUCCESS(await(subscribers[0].closed));
    publisher.send("to the rest");
    await_count(subscribers[1], 2);
    await_count(subscribers[2], 2);
    CHECK((subscribers[0].messages == std::vector<std::string>{"to all"}));
    CHECK((subscribers[2].messages == std::vector<std::string>{"to all", "to the rest"}));
}

TEST_CASE_FIXTURE(GroupRig, "by default a group is on UDP, where a member without an adapter hears it") {
    options.transport = Transport::software;
    const Subscriber without_adapter(*this, join());
    options.transport = Transport::automatic;
    const Subscriber member(*this, join());
    REQUIRE(member.transport() == Transport::software);
    CHECK(contains(member.fallback_reason(), "all members hear each other"));
    member.send("to all");
    await_count(without_adapter, 1);
}

TEST_CASE_FIXTURE(GroupRig, "a group gets no message that is for another port of its address") {
    const std::string address = own_group();
    const Subscriber member(*this, join());
    const Subscriber neighbour(*this, client_session->join(address.substr(0, address.find(':')) + ":9999", options));
    neighbour.send("for port 9999");
    await_count(neighbour, 1);
    member.send("for this port");
    await_count(member, 1);
    CHECK(member.messages.front() == "for this port");
}

TEST_CASE_FIXTURE(GroupRig, "a callback that is given to a group after its end does not outlive the session") {
    const Subscriber member(*this, join());
    member.leave();
    await(member.closed);
    const auto captured = std::make_shared<int>();
    member.on_close([captured, group = Group(member)](const Error&) {});
    server_session.reset();
    CHECK(captured.use_count() == 1);
}

TEST_CASE_FIXTURE(GroupRig, "a group's message says who sent it, and a member hears its own") {
    const Subscriber member(*this, join());
    const Group other = join_to_send();
    for (const Group& sender : {other, Group(member), other}) {
        sender.send("x");
        await_count(member, member.messages.size() + 1);
    }
    CHECK_MESSAGE(member.senders[0].starts_with(host + ":"), member.senders[0]);
    CHECK(member.senders[0] != member.senders[1]);
    CHECK(member.senders[0] == member.senders[2]);
    check_error(thrown_by([&] { other.recv([](Buffer, const std::string&) {}); }), std::errc::not_supported,
                {"send_only"});
}

TEST_CASE_FIXTURE(GroupRig, "a group carries messages from 0 bytes to max_size, and refuses a longer one") {
    const Subscriber member(*this, join());
    const Outcome refused;
    member.send(pattern(member.max_size() + 1), refused.completion());
    check_error(await(refused), std::errc::message_size, {"max_size"});
    member.send("");
    member.send(pattern(member.max_size()));
    await_count(member, 2);
    CHECK((member.messages == std::vector<std::string>{"", pattern(member.max_size())}));

    member.send(pattern(member.max_size() + 1));
    check_error(await(member.closed), std::errc::message_size);
    const Outcome late;
    member.send("x", late.completion());
    check_error(await(late), Errc::closed);
}

TEST_CASE_FIXTURE(GroupRig, "leaving a group sends what is queued, and runs each callback once") {
    const Subscriber member(*this, join());
    const Group publisher = join_to_send();
    int sent = 0;
    for (int count = 0; count < 100; ++count) {
        publisher.send("x", [&](const Error& error) { sent += error ? 1000 : 1; });
    }
    bool is_closed = false;
    SUBCASE("by leave") {
        publisher.on_close([&](const Error& error) { is_closed = !error; });
        publisher.leave();
    }
    SUBCASE("by closing the session") {
        client_session->close([&] { is_closed = true; });
    }
    CHECK(sent == 0);
    CHECK_FALSE(publisher.is_open());
    run_until([&] { return is_closed; });
    CHECK(sent == 100);
    await_count(member, 100);
}

TEST_CASE_FIXTURE(GroupRig, "no more than receive_count messages wait for a group's recv") {
    const Subscriber witness(*this, join());
    options.receive_count = 4;
    const Group slow = join();
    const Outcome joined;
    slow.on_join(joined.completion());
    await(joined);
    for (std::size_t count = 1; count <= 10; ++count) {
        witness.send(std::to_string(count));
        await_count(witness, count);
    }
    run_for(50ms);
    const Subscriber late(*this, slow);
    CHECK((late.messages == std::vector<std::string>{"1", "2", "3", "4"}));
}

TEST_CASE_FIXTURE(GroupRig, "a group's callback may throw an Error, or destroy the session") {
    const Subscriber member(*this, join());
    member.send("one");
    member.send("two");
    int calls = 0;
    SUBCASE("throw") {
        member.recv([&](Buffer, const std::string&) {
            ++calls;
            throw Error(std::errc::bad_message, "not this");
        });
        check_error(await(member.closed), std::errc::bad_message);
    }
    SUBCASE("destroy") {
        member.recv([&](Buffer, const std::string&) {
            ++calls;
            server_session.reset();
        });
        run_until([&] { return calls > 0; });
        run_for(20ms);
        CHECK(member.closed.calls() == 0);
    }
    CHECK(calls == 1);
}

TEST_CASE_FIXTURE(GroupRig, "a group that cannot be joined names the cause") {
    const auto failure = [&](const std::string& address) {
        return thrown_by([&] { server_session->join(address, options); });
    };
    check_error(failure("10.1.2.3:7471"), std::errc::invalid_argument, {"10.1.2.3:7471", "224.0.0.0/4"});
    check_error(failure("239.1.2.3"), std::errc::invalid_argument, {"port"});
    options.transport = Transport::verbs;
    if (!setting().is_roce()) check_error(failure(own_group()), std::errc::no_such_device);
    options.network_interface = "nowhere0";
    check_error(failure(own_group()), std::errc::address_not_available, {"nowhere0"});
}
