#pragma once

// Takes the place of the few libuv calls that the connection layer makes, so that time is virtual and a run
// depends on its seed alone. A program that links it cannot use a real loop.

#include <cstddef>
#include <cstdint>
#include <uv.h>

namespace test::virtual_loop {

/// The loop to give a session.
uv_loop_t* get();
/// Runs the overdue timers and the idle handles, then finishes closing. False if there was nothing to do.
bool turn();
/// Moves time to the next timer and fires it. False if none is due by `latest`.
bool fire_next_timer(std::uint64_t latest);
/// Lets time pass inside a callback.
void spend(std::uint64_t milliseconds);
/// Whether `uv_run` would go on.
bool is_held();
/// The time in milliseconds.
std::uint64_t now();
/// How often `turn` has begun.
std::uint64_t turns();
/// Handles that have not finished closing.
std::size_t open_handles();

} // namespace test::virtual_loop
