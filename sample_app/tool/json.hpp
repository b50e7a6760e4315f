#pragma once

// What the tool prints with --json. The man page lists the fields.

#include "bench_run.hpp"
#include "info_report.hpp"

namespace tool {

std::string as_json(const MachineReport& machine, const std::vector<RouteReport>& routes);
std::string as_json(const BenchResult& result);

} // namespace tool
