#pragma once

#include <uvrdma/options.hpp>

#include <memory>
#include <string_view>

namespace uvrdma::detail {

// Each throws an Error that names the bad setting.

void check(const SessionOptions& options);
/// Gives a copy in which `UVRDMA_TRANSPORT` has been applied.
std::shared_ptr<const Options> checked(const Options& options);
void check_private_data(std::string_view data, Protocol protocol);

} // namespace uvrdma::detail
