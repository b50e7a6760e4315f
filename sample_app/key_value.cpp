// A key-value store. To put, a client makes a call. To get, it reads the server's table with no help from the
// server. The server may be changing a slot just then, so each slot has a checksum, and a torn slot is read again.
#include <cstring>
#include <iostream>
#include <uvrdma/coro_calls.hpp>

namespace coro = uvrdma::coro;
using uvrdma::Error;
using namespace std::chrono_literals;

constexpr std::uint32_t find_table = 1;
constexpr std::uint32_t put_slot = 2;
constexpr std::size_t slot_count = 1024;
constexpr std::uint64_t torn_slot_timeout_ns = 10'000'000'000;

static std::uint64_t fnv1a_hash(std::string_view bytes) {
    std::uint64_t hash = 0xcbf29ce484222325;
    for (const char byte : bytes) {
        hash ^= static_cast<unsigned char>(byte);
        hash *= 0x100000001b3;
    }
    return hash;
}

/// One entry of the table. It travels as it lies in memory, so both sides must have the same byte order.
struct Slot {
    std::array<char, 32> key{};
    std::array<char, 216> value{};
    std::uint64_t checksum = compute_checksum();

    std::string_view bytes() const { return {reinterpret_cast<const char*>(this), sizeof *this}; }
    std::uint64_t compute_checksum() const { return fnv1a_hash(bytes().substr(0, offsetof(Slot, checksum))); }
    bool is_intact() const { return checksum == compute_checksum(); }
    bool is_free() const { return key[0] == 0; }
    /// Where to look for this key, after so many slots that held other keys.
    std::size_t index(std::size_t misses) const { return (fnv1a_hash({key.data(), key.size()}) + misses) % slot_count; }
};

static Slot make_slot(std::string_view key, std::string_view value) {
    Slot slot;
    if (key.empty() || key.size() >= slot.key.size() || value.size() >= slot.value.size()) {
        throw Error(std::errc::invalid_argument, "a key has 1 to 31 bytes, and a value up to 215");
    }
    key.copy(slot.key.data(), key.size());
    value.copy(slot.value.data(), value.size());
    slot.checksum = slot.compute_checksum();
    return slot;
}

static Slot parse_slot(const uvrdma::Buffer& bytes) {
    Slot slot;
    if (bytes.size() != sizeof slot) throw Error(std::errc::bad_message, "not a slot");
    std::memcpy(&slot, bytes.data(), sizeof slot);
    slot.value.back() = 0; // the value is printed as a C string
    return slot;
}

static bool store(std::vector<Slot>& table, const Slot& slot) {
    if (!slot.is_intact()) return false;
    for (std::size_t misses = 0; misses < slot_count; ++misses) {
        Slot& candidate = table[slot.index(misses)];
        if (candidate.is_free() || candidate.key == slot.key) {
            candidate = slot;
            return true;
        }
    }
    return false;
}

static void answer(const uvrdma::Call& call, std::vector<Slot>& table, const uvrdma::RemoteKey& table_key) {
    if (call.method() == find_table) {
        call.reply(table_key.to_bytes());
    } else if (call.method() == put_slot && store(table, parse_slot(call.request()))) {
        call.reply();
    } else {
        call.fail(std::errc::no_buffer_space, "the table is full, or the request is bad");
    }
}

static coro::Task<> serve(uvrdma::Session& session, const char* address) {
    std::vector<Slot> table(slot_count);
    const uvrdma::Region region = session.expose(table, uvrdma::Access::read);
    const auto serve_client = [&](const uvrdma::Endpoint& client) {
        const uvrdma::Calls calls(client);
        calls.serve([&table, key = region.key(client)](const uvrdma::Call& call) { answer(call, table, key); });
    };
    const uvrdma::Listener listener = session.listen(address, serve_client);
    std::cout << "listening on " << listener.address() << std::endl;
    co_await coro::sleep(session, std::chrono::milliseconds::max()); // serves until the process is stopped
}

static coro::Task<> put(uvrdma::Session& session, const char* address, const char* key, const char* value) {
    const Slot slot = make_slot(key, value);
    const coro::Calls server(co_await coro::connect(session, address));
    co_await server.call(put_slot, slot.bytes(), {.timeout = 10s});
}

static coro::Task<Slot> read_slot(const coro::Endpoint& server, uvrdma::RemoteKey table, std::size_t index) {
    const uvrdma::RemoteKey place = table.slice(index * sizeof(Slot), sizeof(Slot));
    const std::uint64_t deadline_ns = uv_hrtime() + torn_slot_timeout_ns;
    Slot slot = parse_slot(co_await server.read(place));
    if (!slot.is_intact()) std::cerr << "the value is torn: reading it again" << std::endl;
    while (!slot.is_intact()) {
        if (uv_hrtime() >= deadline_ns) throw Error(std::errc::bad_message, "the value stays torn");
        slot = parse_slot(co_await server.read(place));
    }
    co_return slot;
}

static coro::Task<> get(uvrdma::Session& session, const char* address, const char* key) {
    const Slot wanted = make_slot(key, "");
    const coro::Calls server(co_await coro::connect(session, address));
    const auto table = uvrdma::RemoteKey::from_bytes(co_await server.call(find_table, {}, {.timeout = 10s}));
    for (std::size_t misses = 0; misses < slot_count; ++misses) {
        const Slot slot = co_await read_slot(server.endpoint(), table, wanted.index(misses));
        if (slot.is_free()) break;
        if (slot.key == wanted.key) {
            std::cout << slot.value.data() << '\n';
            co_return;
        }
    }
    throw Error(std::errc::no_such_file_or_directory, "no such key");
}

static coro::Task<> run_command(uvrdma::Session& session, int argc, char** argv, int& exit_code) {
    try {
        if (argc == 2) co_await serve(session, argv[1]);
        if (argc == 3) co_await get(session, argv[1], argv[2]);
        if (argc == 4) co_await put(session, argv[1], argv[2], argv[3]);
    } catch (const Error& error) {
        std::cerr << error.message() << '\n';
        exit_code = 1;
    }
    session.close();
}

int main(int argc, char** argv) {
    if (argc < 2 || argc > 4) {
        std::cerr << "usage: key_value ADDRESS [KEY [VALUE]]  (serve, get or put)\n";
        return 1;
    }
    int exit_code = 0;
    uvrdma::Session session(uv_default_loop());
    coro::spawn(session, run_command(session, argc, argv, exit_code));
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return exit_code;
}
