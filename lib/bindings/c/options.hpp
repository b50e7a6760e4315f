#pragma once

// Each of these reads one of the C program's options structs, which may be null.

#include <uvrdma/calls.hpp>
#include <uvrdma/uvrdma.h>

namespace uvrdma::c {

SessionOptions from_c(const uvrdma_session_options_t* given);
Options from_c(const uvrdma_options_t* given);
ShareOptions from_c(const uvrdma_share_options_t* given);
GroupOptions from_c(const uvrdma_group_options_t* given);
CallLimits from_c(const uvrdma_call_limits_t* given);
CallOptions from_c(const uvrdma_call_options_t* given, void* user);

} // namespace uvrdma::c
