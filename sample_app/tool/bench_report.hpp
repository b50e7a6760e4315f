#pragma once

#include "bench_run.hpp"

namespace tool {

/// Prints each result as soon as it is there, as a row of a table or as an element of a JSON array.
class BenchReport {
public:
    explicit BenchReport(bool is_json) : is_json_(is_json) {}
    BenchReport(const BenchReport&) = delete;
    BenchReport& operator=(const BenchReport&) = delete;
    /// Closes the JSON array, so that the output is valid even after a failure.
    ~BenchReport();

    void add(const BenchResult& result);

private:
    bool is_json_;
    bool has_rows_ = false;
};

} // namespace tool
