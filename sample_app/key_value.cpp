// A key-value store. A PUT is a message; a GET reads the server's table with no help from it. The server may be
// changing a slot just then, so each has a checksum, and a GET reads a torn one again.
#include <cstring>
#include <iostream>
#include <uvrdma/coro.hpp>

namespace coro = uvrdma::coro;
using uvrdma::Error;

constexpr std::size_t slot_count = 1024;
constexpr std::uint64_t patience_ns = 10'000'000'000;

static std::uint64_t hash(std::string_view bytes) { // FNV-1a
    std::uint64_t state = 0xcbf29ce484222325;
    for (const char byte : bytes) state = (state ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
    return state;
}

/// Both sides are taken to have the same byte order.
struct Slot {
    std::array<char, 32> key{};
    std::array<char, 216> value{};
    std::uint64_t checksum = sum();

    std::string_view bytes() const { return {reinterpret_cast<const char*>(this), sizeof *this}; }
    std::uint64_t sum() const { return hash(bytes().substr(0, offsetof(Slot, checksum))); }
    bool is_free() const { return key[0] == 0; }
    /// Where to look for this key, at each try.
    std::size_t place(std::size_t tries) const { return (hash({key.data(), key.size()}) + tries) % slot_count; }
};

static Slot make_slot(std::string_view key, std::string_view value) {
    Slot slot;
    if (key.empty() || key.size() >= slot.key.size() || value.size() >= slot.value.size()) {
        throw Error(std::errc::invalid_argument, "a key has 1 to 31 bytes, and a value up to 215");
    }
    key.copy(slot.key.data(), key.size());
    value.copy(slot.value.data(), value.size());
    slot.checksum = slot.sum();
    return slot;
}

static Slot slot_from(const uvrdma::Buffer& bytes) {
    Slot slot;
    if (bytes.size() != sizeof slot) throw Error(std::errc::bad_message, "not a slot");
    std::memcpy(&slot, bytes.data(), sizeof slot);
    slot.value.back() = 0;
    return slot;
}

static bool store(std::vector<Slot>& table, const Slot& slot) {
    for (std::size_t tries = 0; tries < slot_count && slot.checksum == slot.sum(); ++tries) {
        Slot& there = table[slot.place(tries)];
        if (there.is_free() || there.key == slot.key) return there = slot, true;
    }
    return false;
}

static coro::Task<> serve_client(coro::Endpoint client, std::vector<Slot>& table, const uvrdma::Region& region) {
    co_await client.send(region.key(client).to_bytes());
    while (true) { // until the client's close throws
        const bool is_stored = store(table, slot_from(co_await client.recv()));
        co_await client.send(is_stored ? "stored" : "the table is full");
    }
}

static coro::Task<> serve(uvrdma::Session& session, const char* address) {
    std::vector<Slot> table(slot_count);
    const uvrdma::Region region = session.expose(table, uvrdma::Access::read);
    const coro::Listener listener(session, address);
    std::cout << "listening on " << listener.address() << std::endl;
    while (true) coro::spawn(session, serve_client(co_await listener.accept(), table, region));
}

static coro::Task<Slot> read_whole(const coro::Endpoint& server, uvrdma::RemoteKey place) {
    const std::uint64_t deadline = uv_hrtime() + patience_ns;
    for (bool is_first = true; uv_hrtime() < deadline; is_first = false) {
        const Slot slot = slot_from(co_await server.read(place));
        if (slot.checksum == slot.sum()) co_return slot;
        if (is_first) std::cerr << "the value is torn: reading it again" << std::endl;
    }
    throw Error(std::errc::bad_message, "the value stays torn");
}

static coro::Task<> call(uvrdma::Session& session, const char* address, const char* key, const char* value) {
    const Slot wanted = make_slot(key, value ? value : "");
    const coro::Endpoint server = co_await coro::connect(session, address);
    const auto table = uvrdma::RemoteKey::from_bytes(co_await server.recv());
    if (value) {
        co_await server.send(wanted.bytes());
        const uvrdma::Buffer answer = co_await server.recv();
        if (answer.text() != "stored") throw Error(std::errc::no_buffer_space, std::string(answer.text()));
        co_return;
    }
    for (std::size_t tries = 0; tries < slot_count; ++tries) {
        const Slot slot = co_await read_whole(server, table.slice(wanted.place(tries) * sizeof(Slot), sizeof(Slot)));
        if (slot.is_free()) break;
        if (slot.key == wanted.key) co_return void(std::cout << slot.value.data() << '\n');
    }
    throw Error(std::errc::no_such_file_or_directory, "no such key");
}

static coro::Task<> run(uvrdma::Session& session, std::span<char*> words, Error& result) {
    try {
        if (words.size() == 2) co_await serve(session, words[1]);
        if (words.size() > 2) co_await call(session, words[1], words[2], words.size() == 4 ? words[3] : nullptr);
    } catch (const Error& error) {
        result = error;
    }
    session.close();
}

int main(int argc, char** argv) {
    if (argc < 2 || argc > 4) return std::cerr << "usage: key_value ADDRESS [KEY [VALUE]]  (serve, get or put)\n", 1;
    Error result;
    uvrdma::Session session(uv_default_loop());
    coro::spawn(session, run(session, {argv, static_cast<std::size_t>(argc)}, result));
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return result ? (std::cerr << result.message() << '\n', 1) : 0;
}
