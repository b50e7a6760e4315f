/// @file
/// The whole C API. It follows libuv's conventions, and otherwise the rules of the C++ calls of the same names.
///
/// - A result or status is 0, or a negative libuv error code. `uvrdma_error_message` then has the cause.
/// - A call that returns an error has started nothing, and its callback does not run.
/// - Each callback gets the `user` pointer that was given with it, and runs from the loop.
/// - A handle is valid until you close it, or until its session's close callback has returned.
/// - Text and bytes that a handle gives out are valid as long as the handle.
/// - All calls belong to the loop's thread.

#pragma once

#include <uvrdma/c/calls.h>
#include <uvrdma/c/common.h>
#include <uvrdma/c/endpoint.h>
#include <uvrdma/c/group.h>
#include <uvrdma/c/listener.h>
#include <uvrdma/c/options.h>
#include <uvrdma/c/region.h>
#include <uvrdma/c/session.h>
#include <uvrdma/c/stream.h>
#include <uvrdma/version.h>
