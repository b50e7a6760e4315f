#pragma once

#include <string>

namespace uvrdma::detail {

/// The value of an environment variable in lower case and without blanks. It is empty if the variable is not set.
std::string word_in_environment(const char* name);

/// What `UVRDMA_SHARED_MEMORY` says, which is yes if it is not set. Throws an Error.
bool environment_allows_shared_memory();

} // namespace uvrdma::detail
