#pragma once

/// Marks what the shared library exports. Everything else is hidden.
#if !defined(_WIN32)
#define UVRDMA_API __attribute__((visibility("default")))
#elif defined(UVRDMA_BUILDING)
#define UVRDMA_API __declspec(dllexport)
#else
#define UVRDMA_API
#endif
