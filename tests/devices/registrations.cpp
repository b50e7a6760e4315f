#include "devices/registrations.hpp"

#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <atomic>
#include <map>
#include <mutex>

namespace test {
namespace {

std::atomic<std::size_t> registration_count;
std::atomic<Openings*> current_openings;
std::mutex addresses_mutex;
std::map<std::uint32_t, std::uint64_t> addresses;

void note_address(std::uint32_t rkey, std::uint64_t address) {
    const std::lock_guard lock(addresses_mutex);
    addresses[rkey] = address;
}

} // namespace

std::uint64_t registered_address_of(std::uint32_t rkey) {
    const std::lock_guard lock(addresses_mutex);
    return addresses.at(rkey);
}

std::size_t count_registrations() {
    return registration_count;
}

Openings::Openings() {
    current_openings = this;
}

Openings::~Openings() {
    current_openings = nullptr;
}

std::vector<Openings::Opening> Openings::into(std::span<const std::byte> memory) const {
    std::vector<Opening> found = all;
    std::erase_if(found, [&](const Opening& opening) {
        return std::to_address(opening.memory.end()) <= memory.data() ||
               std::to_address(memory.end()) <= opening.memory.data();
    });
    return found;
}

} // namespace test

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, std::size_t length, std::uint64_t iova, unsigned access) {
    using uvrdma::Access;
    static auto* const real = reinterpret_cast<decltype(&ibv_reg_mr_iova2)>(dlsym(RTLD_NEXT, "ibv_reg_mr_iova2"));
    ++test::registration_count;
    ibv_mr* mr = real(pd, addr, length, iova, access);
    if (mr) test::note_address(mr->rkey, iova);
    const bool is_readable = (access & IBV_ACCESS_REMOTE_READ) != 0;
    const bool is_writable = (access & IBV_ACCESS_REMOTE_WRITE) != 0;
    test::Openings* openings = test::current_openings;
    if (mr && openings && (is_readable || is_writable)) {
        const uvrdma::RemoteKey key(iova, mr->rkey, length, is_readable ? Access::read : Access::write);
        openings->all.push_back({{static_cast<const std::byte*>(addr), length}, key});
    }
    return mr;
}
