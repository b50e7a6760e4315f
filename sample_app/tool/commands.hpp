#pragma once

// Each command is defined in the source file of its name.

#include "command_line.hpp"

namespace tool {

extern const Command bench_command;
extern const Command cat_command;
extern const Command check_command;
extern const Command cp_command;
extern const Command forward_command;
extern const Command info_command;
extern const Command ping_command;

} // namespace tool
