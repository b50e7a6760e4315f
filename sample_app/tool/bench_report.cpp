#include "bench_report.hpp"

#include "quantities.hpp"

#include <iomanip>
#include <iostream>

namespace tool {
namespace {

constexpr int first_column_width = 5;
constexpr int column_width = 12;
constexpr double min_rate_without_decimals = 10;

const std::string& operation_name(const BenchResult& result) {
    return operation_names.at(static_cast<std::size_t>(result.bench_case.operation));
}

double operations_per_second(const BenchResult& result) {
    return static_cast<double>(result.operations) / result.seconds;
}

double megabytes_per_second(const BenchResult& result) {
    return operations_per_second(result) * static_cast<double>(result.bench_case.total_size()) / 1e6;
}

/// Returns the time within which `share` of the round trips ended.
double quantile_us(const BenchResult& result, double share) {
    const std::vector<std::uint64_t>& times_ns = result.round_trips_ns;
    const auto index = static_cast<std::size_t>(share * static_cast<double>(times_ns.size()));
    return static_cast<double>(times_ns[index]) / 1e3;
}

void print_json_object(const BenchResult& result) {
    std::cout << R"({"transport": ")" << result.transport << '"';
    std::cout << R"(, "shares_memory": )" << (result.shares_memory ? "true" : "false");
    std::cout << R"(, "op": ")" << operation_name(result) << '"';
    std::cout << R"(, "size": )" << result.bench_case.size;
    if (result.bench_case.is_batch()) std::cout << R"(, "batch": )" << result.bench_case.segment_count;
    if (result.bench_case.is_gathered()) std::cout << R"(, "gather": )" << result.bench_case.header_size;
    std::cout << R"(, "operations": )" << result.operations;
    std::cout << R"(, "per_second": )" << operations_per_second(result);
    std::cout << R"(, "megabytes_per_second": )" << megabytes_per_second(result);
    if (result.bench_case.is_latency) {
        std::cout << R"(, "median_us": )" << quantile_us(result, 0.5);
        std::cout << R"(, "p99_us": )" << quantile_us(result, 0.99);
        std::cout << R"(, "p999_us": )" << quantile_us(result, 0.999);
    }
    std::cout << '}' << std::flush;
}

void print_first_cell(const std::string& text) {
    std::cout << std::left << std::setw(first_column_width) << text;
}

template <class Value> void print_cell(const Value& value) {
    std::cout << std::right << std::setw(column_width) << value;
}

/// All rows of a table share what its first line says.
void print_table_heading(const BenchResult& first) {
    const BenchCase& bench_case = first.bench_case;
    std::cout << "over " << first.transport << describe_sharing(first.shares_memory);
    if (bench_case.is_batch()) std::cout << ", in batches of " << bench_case.segment_count;
    if (bench_case.is_gathered()) {
        std::cout << ", with a header of " << format_size(static_cast<double>(bench_case.header_size));
    }
    std::cout << '\n';
    print_first_cell("op");
    for (const char* title : {"size", "per second", "MB/s", "median us", "p99 us", "p99.9 us"}) print_cell(title);
    std::cout << '\n';
}

void print_table_row(const BenchResult& result) {
    print_first_cell(operation_name(result));
    print_cell(format_size(static_cast<double>(result.bench_case.size)));
    const double rate = operations_per_second(result);
    if (rate < min_rate_without_decimals) {
        print_cell(rate);
    } else {
        print_cell(static_cast<std::uint64_t>(rate));
    }
    print_cell(megabytes_per_second(result));
    if (result.bench_case.is_latency) {
        for (const double share : {0.5, 0.99, 0.999}) print_cell(quantile_us(result, share));
    }
    std::cout << std::endl;
}

} // namespace

BenchReport::~BenchReport() {
    if (is_json_ && has_rows_) std::cout << "]\n";
}

void BenchReport::add(const BenchResult& result) {
    std::cout << std::fixed << std::setprecision(is_json_ ? 3 : 2);
    if (is_json_) {
        std::cout << (has_rows_ ? ",\n " : "[");
        print_json_object(result);
    } else {
        if (!has_rows_) print_table_heading(result);
        print_table_row(result);
    }
    has_rows_ = true;
}

} // namespace tool
