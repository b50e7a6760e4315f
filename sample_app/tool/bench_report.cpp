#include "bench_report.hpp"

#include "json.hpp"
#include "quantities.hpp"

#include <fmt/format.h>

#include <iostream>

namespace tool {
namespace {

constexpr double min_rate_without_decimals = 10;

/// All rows of a table share what its first line says.
void print_table_heading(const BenchResult& first) {
    const BenchCase& bench_case = first.bench_case;
    std::cout << "over " << first.transport << describe_path(first.shares_memory, first.is_encrypted);
    if (bench_case.is_batch()) std::cout << ", in batches of " << bench_case.segment_count;
    if (bench_case.is_gathered()) {
        std::cout << ", with a header of " << format_size(static_cast<double>(bench_case.header_size));
    }
    std::cout << fmt::format("\n{:5}", "op");
    for (const char* title : {"size", "per second", "MB/s", "median us", "p99 us", "p99.9 us"}) {
        std::cout << fmt::format("{:>12}", title);
    }
    std::cout << '\n';
}

void print_table_row(const BenchResult& result) {
    const BenchCase& bench_case = result.bench_case;
    const std::string size = format_size(static_cast<double>(bench_case.size));
    const double rate = result.operations_per_second();
    const int decimals = rate < min_rate_without_decimals ? 2 : 0;
    std::cout << fmt::format("{:5}{:>12}", name_of(bench_case.operation), size);
    std::cout << fmt::format("{:12.{}f}{:12.2f}", rate, decimals, result.megabytes_per_second());
    if (bench_case.is_latency) {
        for (const double share : {0.5, 0.99, 0.999}) std::cout << fmt::format("{:12.2f}", result.quantile_us(share));
    }
    std::cout << std::endl;
}

} // namespace

BenchReport::~BenchReport() {
    if (is_json_ && has_rows_) std::cout << "]\n";
}

void BenchReport::add(const BenchResult& result) {
    if (is_json_) {
        std::cout << (has_rows_ ? ",\n " : "[") << as_json(result) << std::flush;
    } else {
        if (!has_rows_) print_table_heading(result);
        print_table_row(result);
    }
    has_rows_ = true;
}

} // namespace tool
