#pragma once

#include <uvrdma/options.hpp>

#include <memory>
#include <string_view>

namespace uvrdma::detail {

// Each throws an Error that names the bad setting.

void check(const SessionOptions& options);
/// Gives a copy in which the environment has been applied. Its `disable_shared_memory` covers every cause.
std::shared_ptr<const Options> checked(const Options& options);
void check_private_data(std::string_view data, Protocol protocol);

} // namespace uvrdma::detail
