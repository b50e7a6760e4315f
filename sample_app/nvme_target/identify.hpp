// The pages in which the Identify command describes the controller and the disk.
#pragma once

#include "command.hpp"
#include "controller.hpp"
#include "disk.hpp"

namespace nvme {

constexpr std::size_t identify_page_size = 4096;

/// Fills all of `page` with what `command` asks for, or throws a Refusal.
void fill_identify_page(std::span<std::byte> page, const Command& command, const Controller& controller,
                        const Disk& disk);

} // namespace nvme
