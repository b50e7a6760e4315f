// Which address reaches registered memory. rxe knows it only by the address that it was registered under, and siw only
// by its real one. So the shim turns the addresses in each request into those that the device underneath wants.

#include "adapters/shim/parts.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace shim {
namespace {

struct Registered {
    std::uint32_t key;
    std::uint64_t real;
    std::uint64_t chosen;
    std::uint64_t window_size = 0;
};

/// A key of rxe or siw has an index of 24 bits.
constexpr std::size_t keys_per_device = std::size_t{1} << 24;

bool is_iwarp(const ibv_context* context) {
    return context->device->transport_type == IBV_TRANSPORT_IWARP;
}

/// It lies in a sparse file, because a request may be aimed at the memory of another process.
Registered* map_table() {
    constexpr std::size_t size = 2 * keys_per_device * sizeof(Registered);
    const char* const path = "/dev/shm/adapter-shim-addresses";
    const int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0);
    fchmod(file, 0666); // the tests run as several users
    void* table =
        ftruncate(file, size) == 0 ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
    if (table == MAP_FAILED) {
        std::perror(path);
        std::abort();
    }
    close(file);
    return static_cast<Registered*>(table);
}

Registered& place_of(const ibv_context* context, std::uint32_t key) {
    static Registered* const table = map_table();
    return table[(is_iwarp(context) ? keys_per_device : 0) + (key >> 8)];
}

/// The bits of a remote address that the adapter ignores.
std::uint64_t ignored_bits() {
    static const char* const compared = std::getenv("TEST_ADDRESS_BITS");
    return compared ? UINT64_MAX << std::strtoul(compared, nullptr, 10) : 0;
}

/// Null if the key is unknown, or if addresses are left alone on this device.
const Registered* find_registered(const ibv_context* context, std::uint32_t key) {
    if (!profile_of(context) && ignored_bits() == 0) return nullptr;
    const Registered& found = place_of(context, key);
    return found.key == key ? &found : nullptr;
}

} // namespace

void note_registration(const ibv_mr& mr, std::uint64_t chosen_address) {
    // Without a profile, siw keeps its habit of ignoring the choice.
    const auto real = reinterpret_cast<std::uintptr_t>(mr.addr);
    const bool is_ignored = is_iwarp(mr.context) && !profile_of(mr.context);
    place_of(mr.context, mr.lkey) = {mr.lkey, real, is_ignored ? real : chosen_address};
}

void enforce_window_bounds(const ibv_context* context, ibv_send_wr& request, std::size_t size) {
    if (!profile_of(context)) return;
    if (request.opcode == IBV_WR_BIND_MW) {
        const ibv_mw_bind_info& bound = request.bind_mw.bind_info;
        place_of(context, request.bind_mw.rkey) = {request.bind_mw.rkey, bound.addr, bound.addr, bound.length};
    } else if (request.opcode == IBV_WR_RDMA_READ) {
        const Registered* window = find_registered(context, request.wr.rdma.rkey);
        if (!window || window->window_size == 0) return;
        const std::uint64_t offset = request.wr.rdma.remote_addr - window->chosen;
        if (offset > window->window_size || size > window->window_size - offset) request.wr.rdma.rkey ^= 0x80;
    }
}

std::span<char> memory_of(const ibv_context* context, const ibv_sge& piece) {
    const Registered& memory = place_of(context, piece.lkey);
    const Profile* profile = profile_of(context);
    const bool is_real = memory.key != piece.lkey || (profile && profile->wants_real_local_addresses);
    const std::uint64_t address = is_real ? piece.addr : memory.real + (piece.addr - memory.chosen);
    return {reinterpret_cast<char*>(address), piece.length}; // NOLINT(performance-no-int-to-ptr)
}

std::uint64_t local_address_underneath(const ibv_context* context, const ibv_sge& piece) {
    const Profile* profile = profile_of(context);
    const Registered* memory = profile ? find_registered(context, piece.lkey) : nullptr;
    if (!memory) return piece.addr;
    const std::uint64_t offset = piece.addr - (profile->wants_real_local_addresses ? memory->real : memory->chosen);
    return (is_iwarp(context) ? memory->real : memory->chosen) + offset;
}

std::uint64_t remote_address_underneath(const ibv_context* context, std::uint32_t rkey, std::uint64_t address) {
    const Registered* memory = find_registered(context, rkey);
    if (!memory) return address;
    const std::uint64_t offset = (address - memory->chosen) & ~ignored_bits();
    return (is_iwarp(context) ? memory->real : memory->chosen) + offset;
}

} // namespace shim
