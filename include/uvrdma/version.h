/// @file
/// The version of these headers, and that of the library which the program runs on.

#pragma once

#include <uvrdma/export.h>

// NOLINTBEGIN(modernize-*): this is C
#define UVRDMA_VERSION_MAJOR 0 ///< The first part of the headers' version.
#define UVRDMA_VERSION_MINOR 3 ///< The second part.
#define UVRDMA_VERSION_PATCH 0 ///< The third part.

/// The headers' version as one number, with a byte for each part: 1.2.3 is 0x010203.
#define UVRDMA_VERSION_HEX ((UVRDMA_VERSION_MAJOR << 16) | (UVRDMA_VERSION_MINOR << 8) | UVRDMA_VERSION_PATCH)

#ifdef __cplusplus
extern "C" {
#endif

/// The running library's version, in the form of `UVRDMA_VERSION_HEX`. It may be later than the headers'.
UVRDMA_API unsigned uvrdma_version(void);
/// The same as text, such as "1.2.3".
UVRDMA_API const char* uvrdma_version_string(void);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)
