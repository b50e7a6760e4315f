// The one assertion of these programs, for C and C++. They are built twice, and doctest would double the time.

#pragma once

// NOLINTBEGIN(modernize-*): this is C
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, #condition))

static inline void fail_at(const char* file, int line, const char* condition) {
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}
// NOLINTEND(modernize-*)
