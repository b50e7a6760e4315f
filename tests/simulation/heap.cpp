#include "simulation/heap.hpp"

#include "simulation/seed.hpp"

#include <cstdlib>
#include <new>
#include <optional>

namespace {

struct HeapState {
    std::optional<test::Dice> dice;
    std::size_t rarity = 0;
    std::size_t spell_left = 0;
    std::size_t failures = 0;
    std::size_t in_use = 0;
};

constinit HeapState heap_state;

} // namespace

namespace test::heap {

void plan_failures(std::uint64_t seed, std::size_t rarity) {
    heap_state.dice.emplace(seed);
    heap_state.rarity = rarity;
    heap_state.spell_left = 0;
    heap_state.failures = 0;
}

bool is_exhausted() {
    if (heap_state.rarity == 0 || !heap_state.dice) return false;
    if (heap_state.spell_left == 0 && heap_state.dice->one_in(heap_state.rarity)) {
        heap_state.spell_left = 1 + heap_state.dice->size(5);
    }
    if (heap_state.spell_left == 0) return false;
    --heap_state.spell_left;
    ++heap_state.failures;
    return true;
}

std::size_t failures() {
    return heap_state.failures;
}

std::size_t in_use() {
    return heap_state.in_use;
}

} // namespace test::heap

// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp, readability-identifier-naming): the linker's
extern "C" {

void* __real_malloc(std::size_t size);
void __real_free(void* memory);

void* __wrap_malloc(std::size_t size) {
    if (test::heap::Scope::may_fail() && test::heap::is_exhausted()) return nullptr;
    ++heap_state.in_use;
    return __real_malloc(size);
}

void __wrap_free(void* memory) {
    if (memory) --heap_state.in_use;
    __real_free(memory);
}

} // extern "C"

void* operator new(std::size_t size) {
    void* memory = __wrap_malloc(size);
    if (!memory) throw std::bad_alloc();
    return memory;
}

void operator delete(void* memory) noexcept {
    __wrap_free(memory);
}

void operator delete(void* memory, std::size_t /*size*/) noexcept {
    __wrap_free(memory);
}
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp, readability-identifier-naming)
