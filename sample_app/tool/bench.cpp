#include "bench_run.hpp"
#include "quantities.hpp"

#include <iomanip>
#include <iostream>

namespace tool {

namespace {

constexpr const char* usage = R"(usage: uvrdma bench --listen ADDRESS [--poll]
       uvrdma bench ADDRESS [OPTION...]

Measures each operation at each size against a bench server. Latency is a whole round trip: a message and its
echo, a read, or a write and a flush.)";

std::vector<std::size_t> parse_sizes(const std::string& text) {
    std::vector<std::size_t> sizes;
    for (const std::string& item : split(text, ",")) {
        const std::vector<std::string> ends = split(item, "..");
        if (ends.size() > 2) throw UsageError("\"" + item + "\" is not a range; write 64..1M");
        if (item.size() == 3 && item[0] == '0') throw UsageError("commas part sizes here; write 1000, not 1,000");
        const std::uint64_t first = parse_size(ends.front());
        const std::uint64_t last = parse_size(ends.back());
        if (first == 0 || last > largest_bench_size) throw UsageError("a size must be from 1 byte to 1 GiB");
        if (first > last) throw UsageError("the range \"" + item + "\" runs backwards");
        for (std::uint64_t size = first; size <= last; size *= 2) sizes.push_back(size);
    }
    return sizes;
}

std::vector<std::size_t> parse_choices(const std::string& text, const std::vector<std::string>& choices) {
    std::vector<std::size_t> chosen;
    for (const std::string& item : split(text, ",")) chosen.push_back(parse_choice(item, choices));
    return chosen;
}

class Report {
public:
    explicit Report(bool is_json) : is_json_(is_json) {}

    void add(const BenchResult& result) {
        const BenchCase& its_case = result.its_case;
        const std::string& verb = verb_names.at(static_cast<std::size_t>(its_case.verb));
        const double rate = static_cast<double>(result.operations) / result.seconds;
        const double megabytes = rate * static_cast<double>(its_case.size) / 1e6;
        const auto quantile_us = [&times = result.round_trips_ns](double share) {
            return static_cast<double>(times[static_cast<std::size_t>(share * static_cast<double>(times.size()))]) /
                   1e3;
        };
        std::cout << std::fixed << std::setprecision(2);
        if (is_json_) {
            std::cout << (rows_++ == 0 ? "[" : ",\n ") << R"({"transport": ")" << result.transport << R"(", "op": ")"
                      << verb << R"(", "size": )" << its_case.size << R"(, "operations": )" << result.operations
                      << R"(, "per_second": )" << rate << R"(, "megabytes_per_second": )" << megabytes;
            if (its_case.is_latency) {
                std::cout << R"(, "median_us": )" << quantile_us(0.5) << R"(, "p99_us": )" << quantile_us(0.99)
                          << R"(, "p999_us": )" << quantile_us(0.999);
            }
            std::cout << '}' << std::flush;
            return;
        }
        if (rows_++ == 0) {
            std::cout << "over " << result.transport << '\n';
            print_row("op", "size", "per second", "MB/s", "median us", "p99 us", "p99.9 us");
        }
        const std::string size = format_size(static_cast<double>(its_case.size));
        if (!its_case.is_latency) return print_row(verb, size, static_cast<std::uint64_t>(rate), megabytes);
        print_row(verb, size, static_cast<std::uint64_t>(rate), megabytes, quantile_us(0.5), quantile_us(0.99),
                  quantile_us(0.999));
    }

    ~Report() {
        if (is_json_ && rows_ > 0) std::cout << "]\n";
    }

private:
    template <class... Cells> static void print_row(const std::string& first, const Cells&... cells) {
        std::cout << std::left << std::setw(5) << first << std::right;
        ((std::cout << std::setw(12) << cells), ...) << std::endl;
    }

    bool is_json_;
    std::size_t rows_ = 0;
};

/// Opens the idle connections, then runs the cases one after another.
class Series {
public:
    Series(Program& program, const BenchSettings& settings, std::deque<BenchCase> cases, std::size_t idle, bool is_json)
        : program_(program), settings_(settings), cases_(std::move(cases)), idle_wanted_(idle), report_(is_json) {
        go_on();
    }

private:
    void go_on() {
        if (idle_wanted_ > 0) return open_idle_connection();
        if (cases_.empty()) return program_.session.close([this] { program_.finish(); });
        run_.emplace(program_, settings_, cases_.front(), [this](const BenchResult& result) {
            report_.add(result);
            cases_.pop_front();
            go_on();
        });
    }

    void open_idle_connection() {
        Options options = settings_.options;
        options.private_data = BenchCase().encode();
        const auto on_connect = [this](const Error& error, const Endpoint&) {
            --idle_wanted_;
            error ? program_.finish(error) : go_on();
        };
        program_.session.connect(settings_.address, on_connect, options);
    }

    Program& program_;
    const BenchSettings& settings_;
    std::deque<BenchCase> cases_;
    std::size_t idle_wanted_;
    Report report_;
    std::optional<BenchRun> run_;
};

} // namespace

int bench(std::span<char*> words) {
    BenchSettings settings;
    std::vector<std::size_t> verbs{0, 1, 2};
    std::vector<std::size_t> modes{0, 1};
    std::vector<std::size_t> sizes{64, 4096, 1 << 20};
    std::size_t idle = 0;
    bool listens = false;
    bool polls = false;
    bool verifies = false;
    bool is_json = false;
    const auto positive = [](std::size_t& target) {
        return [&target](const std::string& text) {
            if ((target = parse_count(text)) == 0 || target > 1'000'000) throw UsageError("it must be from 1 to 1M");
        };
    };
    const std::vector<Flag> flags{
        toggle("listen", "be the server", listens),
        toggle("poll", "spin, and do not sleep, while traffic flows; give it to both sides", polls),
        {"op", "LIST", "any of send,write,read (all)", [&](auto& text) { verbs = parse_choices(text, verb_names); }},
        {"mode", "LIST", "any of latency,bandwidth (both)",
         [&](auto& text) {
             modes = parse_choices(text, {"latency", "bandwidth"});
         }},
        {"size", "LIST", "sizes, or doubling ranges such as 64..1M (64,4k,1M)",
         [&](auto& text) { sizes = parse_sizes(text); }},
        {"time", "TIME", "for each measurement (1s)", [&](auto& text) { settings.time = parse_time(text); }},
        {"connections", "N", "busy connections (1)", positive(settings.connections)},
        {"idle", "N", "idle connections beside them (0)", [&](auto& text) { idle = parse_count(text); }},
        {"depth", "N", "operations in flight on each, for bandwidth (by size)", positive(settings.depth)},
        toggle("verify", "check the payload, which costs time", verifies),
        toggle("json", "print JSON, not a table", is_json),
    };
    settings.address = parse({usage, 1, 1, with_connection_flags(settings.options, flags)}, words).front();
    settings.options.max_message_size = largest_bench_size;
    settings.options.max_queued_bytes = 4 * largest_bench_size;

    Program program({.busy_poll = polls ? 1s : 0s});
    if (listens) {
        serve_bench(program, settings.address, settings.options);
        return program.run();
    }
    std::deque<BenchCase> cases;
    for (const std::size_t mode : modes) {
        for (const std::size_t verb : verbs) {
            for (const std::size_t size : sizes) cases.push_back({static_cast<Verb>(verb), mode == 0, verifies, size});
        }
    }
    Series series(program, settings, std::move(cases), idle, is_json);
    return program.run();
}

} // namespace tool
