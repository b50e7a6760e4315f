#pragma once

#include "command_line.hpp"

#include <optional>

namespace tool {

/// Makes the flag --secret-file, which reads the file into `secret`.
Flag secret_file_flag(std::optional<std::string>& secret);

} // namespace tool
