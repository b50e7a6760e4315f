#pragma once

// The whole C++ API, except for calls (<uvrdma/calls.hpp>), coroutines (<uvrdma/coro.hpp>) and direct access to verbs
// (<uvrdma/verbs.hpp>).

#include <uvrdma/buffer.hpp>
#include <uvrdma/callback.hpp>
#include <uvrdma/endpoint.hpp>
#include <uvrdma/error.hpp>
#include <uvrdma/gather.hpp>
#include <uvrdma/group.hpp>
#include <uvrdma/listener.hpp>
#include <uvrdma/options.hpp>
#include <uvrdma/payload.hpp>
#include <uvrdma/region.hpp>
#include <uvrdma/remote_key.hpp>
#include <uvrdma/session.hpp>
#include <uvrdma/stream.hpp>
#include <uvrdma/timer.hpp>
#include <uvrdma/version.h>

/// RDMA on a libuv loop. Begin with `Session`.
namespace uvrdma {}
