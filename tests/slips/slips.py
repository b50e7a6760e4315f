"""Statements that a newcomer might write, on the names of prelude.hpp."""

# Their meaning is plain, or advice recommends them. The behaviour suite checks the bytes.
WORKING = [
    "peer.send(floats)",
    "peer.send(std::vector<int>{1, 2})",
    "peer.send(region.key(peer))",
    "peer.send(characters, size)",
    "peer.send(untyped, 8, done)",
    "peer.send(text, nullptr)",
    "peer.send(std::span(floats.data(), size))",
    "peer.send(std::as_bytes(std::span(&point, 1)))",
    "peer.send(std::as_bytes(std::span(points)))",
    "peer.send(gather(key, floats, borrow(characters, size)), done)",
    "peer.send(gather(texts))",
    "peer.send(borrow(std::span(table)), done)",
    "peer.write(key, buffer.data(), buffer.size())",
    "peer.write_and_notify(key, floats, key)",
    "peer.read(key, borrow(floats), done)",
    "peer.read(key, borrow(untyped, size), done)",
    "peer.read(key, borrow(std::as_writable_bytes(std::span(&point, 1))), done)",
    "region = session.expose(untyped, size, Access::read)",
    "region = session.expose(points, Access::read)",
    "region = session.expose(std::span(&point, 1), Access::read)",
    "region = session.expose(std::span(buffer).first(size), Access::read)",
    "stream.write(characters, size)",
    "group.send(characters, size)",
    "calls.call(1, key, got)",
    "call.reply(floats)",
    "co_await awaited_peer.send(key)",
    "co_await awaited_peer.write(key, characters, size)",
    "std::cout << Error() << peer.transport() << peer.protocol() << buffer",
]

# Words of advice, and the statements whose first error must have them.
ADVISED = {
    "std::as_bytes(std::span(&object, 1))": [
        "peer.send(point)",
        "peer.send(42)",
        "peer.send(&point, sizeof point)",
        "peer.write(key, point, done)",
        "peer.write_and_notify(key, text, point)",
        "peer.send(gather(point, text))",
        "stream.write(point)",
        "group.send(point)",
        "calls.call(1, point, got)",
        "call.reply(point)",
        "co_await awaited_peer.send(point)",
        "co_await awaited_peer.write_and_notify(key, point, text)",
        "co_await awaited_calls.call(1, point)",
    ],
    "std::as_bytes(std::span(range))": ["peer.send(points)"],
    "std::span(pointer, count)": [
        "peer.send(floats.data(), floats.size())",
        "peer.send(untyped)",
        "peer.send(text, size)",
        "peer.send(text, 0)",
        "peer.send(characters, true)",
        "peer.send(borrow(floats.data(), size), done)",
        "region = session.expose(floats.data(), size, Access::read)",
    ],
    "contiguous range": ["peer.send(std::list<int>())", "peer.send(std::vector<bool>())"],
    "gather(list_of_data)": ["peer.send(texts)", "peer.send(views)", "peer.send(pointers)"],
    "[](const uvrdma::Error&)": ["peer.send(text, [] {})"],
    "the key comes first": ["peer.write(text, key)", "co_await awaited_peer.write(text, key)"],
    "borrowed memory needs a callback": [
        "peer.send(borrow(text))",
        "peer.send(gather(text, borrow(floats)))",
        "peer.write(key, borrow(text))",
        "peer.write(key, gather(borrow(text)))",
        "peer.write_and_notify(key, borrow(text), text)",
        "peer.write_and_notify(key, gather(borrow(text)), text)",
        "peer.read(key, borrow(text))",
        "stream.write(borrow(text))",
    ],
    "needs a loan and a callback": [
        "peer.write_many(key, borrow(text), segments)",
        "peer.read_many(key, text, segments, done)",
    ],
    "without borrow": [
        "call.reply(borrow(text))",
        "calls.call(1, borrow(text), got)",
        "co_await awaited_calls.call(1, borrow(text))",
    ],
    "read(key, borrow(memory)": [
        "peer.read(key)",
        "peer.read(key, floats, done)",
        "peer.read(key, characters, size, done)",
        "co_await awaited_peer.read(key, floats)",
    ],
    "not constant": ["peer.read(key, borrow(std::string_view(text)), done)"],
    "std::as_writable_bytes(std::span(&object, 1))": ["peer.read(key, borrow(point), done)"],
    "no temporary": [
        "peer.send(borrow(text + text), done)",
        "region = session.expose(session.allocate(size), Access::read)",
    ],
    "std::string_view(array)": ['peer.send(borrow("text"), done)'],
    "expose(memory, uvrdma::Access::read)": ["region = session.expose(text)"],
    "std::span(&object, 1)": ["region = session.expose(point, Access::read)"],
    "plain values": ["region = session.expose(views, Access::read)", "region = session.expose(pointers, Access::read)"],
    "first(size)": ["region = session.expose(buffer, size, Access::read)"],
    "keep it in a variable": [
        "peer.send(session.expose(text, Access::read).key(peer))",
        "session.expose(text, Access::read).key(request)",
        "session.expose(text, Access::read).key(source)",
    ],
    "{.timeout = 1s}": ['calls.call("get", text, got)', "calls.call(1, text, got, std::chrono::seconds(1))"],
    "cannot be a coroutine": [
        "calls.serve([](const Call&) -> coro::Task<> { co_return; })",
        "peer.recv([](const Buffer&) -> coro::Task<> { co_return; })",
    ],
    "key(endpoint)": ["region.key()"],
    "key.address()": ["std::cout << key"],
}

# Arrays that would lose their last byte if they were taken for string literals.
CONSTANT_ARRAYS = [
    "peer.send(table)",
    "peer.send(utf8_table)",
    "peer.send(greeting)",
    "peer.write(key, record.digest)",
    'peer.send(gather("head", table))',
    "call.reply(table)",
]

# GCC 12 would destroy a part of these twice.
TEMPORARIES_INSIDE_CO_AWAIT = [
    'co_await coro::connect(session, "a:1", Options{.private_data = text})',
    'co_await coro::connect(session, "a:1", {}, [kept = text](const KeySource&) { return kept; })',
    'co_await awaited_calls.call(1, "", {.on_settled = [kept = text] {}})',
    "co_await coro::Pending<>([kept = text](auto finish) { finish(Error()); })",
]
