#include "addresses.hpp"
#include "bench_report.hpp"
#include "bench_run.hpp"
#include "commands.hpp"
#include "quantities.hpp"
#include "text.hpp"

namespace tool {
namespace {

constexpr const char* bench_usage = R"(usage: uvrdma bench --listen ADDRESS [--poll]
       uvrdma bench ADDRESS [OPTION...])";

constexpr const char* bench_description =
    R"(Measures each operation at each size against a bench server. Latency is a whole round trip: a message and its
echo, a read, or a write and a flush. One MB of bandwidth is a million bytes. Each measurement first warms up for a
fifth of its time.

One operation holds at most 1 GiB. A batch counts as one operation, and its segments are shuffled so that the
library cannot merge any. With --gather, the bandwidth counts the header too.

The server refuses a connection if all together would ask for more than half of the memory of its machine or control
group, and more than 1 GiB. A client that does not keep to what it asked for can also make it hold, for each
connection, one arriving message of up to 1 GiB and about 4 GiB of answers.)";

enum class Mode : std::uint8_t { latency, bandwidth };
const std::vector<std::string> mode_names{"latency", "bandwidth"};

/// What the command line asks for.
struct BenchPlan {
    BenchSettings settings;
    std::vector<Operation> operations; ///< If it is empty, all are measured that the other flags allow.
    std::vector<Mode> modes{Mode::latency, Mode::bandwidth};
    std::vector<std::size_t> sizes{64, 4096, 1 << 20};
    std::size_t segment_count = 0;
    std::size_t header_size = 0;
    std::size_t idle_connections = 0;
    bool listens = false;
    bool polls = false;
    bool verifies = false;
    bool declines_crc = false;
    bool prints_json = false;
};

std::size_t parse_one_size(const std::string& text) {
    const std::uint64_t size = parse_size(text);
    if (size == 0 || size > max_bench_size) throw UsageError("a size must be from 1 byte to 1 GiB");
    return size;
}

std::vector<std::size_t> parse_sizes(const std::string& text) {
    std::vector<std::size_t> sizes;
    for (const std::string& item : split(text, ",")) {
        const std::vector<std::string> ends = split(item, "..");
        if (ends.size() > 2) throw UsageError(in_quotes(item) + " is not a range; write 64..1M");
        const bool is_group_of_thousands = item.size() == 3 && item[0] == '0';
        if (is_group_of_thousands) throw UsageError("commas part sizes here; write 1000, not 1,000");

        const std::uint64_t first = parse_one_size(ends.front());
        const std::uint64_t last = parse_one_size(ends.back());
        if (first > last) throw UsageError("the range " + in_quotes(item) + " runs backwards");
        for (std::uint64_t size = first; size <= last; size *= 2) sizes.push_back(size);
    }
    return sizes;
}

/// `names` are in the order of the values of the enum `Choice`.
template <class Choice>
std::vector<Choice> parse_choices(const std::string& text, const std::vector<std::string>& names) {
    std::vector<Choice> chosen;
    for (const std::string& item : split(text, ",")) chosen.push_back(static_cast<Choice>(parse_choice(item, names)));
    return chosen;
}

std::size_t parse_count_up_to_a_million(const std::string& text) {
    const std::uint64_t count = parse_count(text);
    if (count == 0 || count > 1'000'000) throw UsageError("it must be from 1 to 1M");
    return count;
}

BenchPlan parse_plan(std::span<char*> words) {
    BenchPlan plan;
    BenchSettings& settings = plan.settings;
    const std::vector<Flag> flags{
        switch_flag("listen", "be the server", plan.listens),
        switch_flag("poll", "spin, and do not sleep, while traffic flows; give it to both sides", plan.polls),
        {"op", "LIST", "any of send,write,read (all)",
         [&](const std::string& text) { plan.operations = parse_choices<Operation>(text, operation_names); }},
        {"mode", "LIST", "any of latency,bandwidth (both)",
         [&](const std::string& text) { plan.modes = parse_choices<Mode>(text, mode_names); }},
        {"size", "LIST", "sizes, or doubling ranges such as 64..1M (64,4k,1M)",
         [&](const std::string& text) { plan.sizes = parse_sizes(text); }},
        {"batch", "N", "make each write or read a batch of N scattered segments of that size",
         [&](const std::string& text) { plan.segment_count = parse_count_up_to_a_million(text); }},
        {"gather", "SIZE", "send a header of this size with each body, and receive both in place",
         [&](const std::string& text) { plan.header_size = parse_one_size(text); }},
        {"time", "TIME", "for each measurement (1s)",
         [&](const std::string& text) { settings.time = parse_time(text); }},
        {"connections", "N", "busy connections (1)",
         [&](const std::string& text) { settings.connections = parse_count_up_to_a_million(text); }},
        {"idle", "N", "idle connections beside them (0)",
         [&](const std::string& text) { plan.idle_connections = parse_count(text); }},
        {"depth", "N", "operations in flight on each, for bandwidth (by size)",
         [&](const std::string& text) { settings.depth = parse_count_up_to_a_million(text); }},
        switch_flag("verify", "check the payload, which costs time", plan.verifies),
        switch_flag("no-crc", "leave out the checksums that TCP has off loopback", plan.declines_crc),
        switch_flag("json", "print JSON, not a table", plan.prints_json),
    };
    const auto operands =
        parse_command_line({bench_command, 1, 1, with_connection_flags(settings.options, flags)}, words);
    settings.address = read_address(operands.front(), plan.listens ? Side::listening : Side::connecting);
    settings.options.session.busy_poll = plan.polls ? 1s : 0s;
    if (plan.declines_crc) settings.options.crc = false;
    settings.options.max_message_size = max_bench_size;
    settings.options.max_queued_bytes = 4 * max_bench_size;
    return plan;
}

std::vector<Operation> list_operations(const BenchPlan& plan) {
    if (!plan.operations.empty()) return plan.operations;
    if (plan.segment_count != 0) return {Operation::write, Operation::read};
    if (plan.header_size != 0) return {Operation::send};
    return {Operation::send, Operation::write, Operation::read};
}

void check_case(const BenchCase& bench_case) {
    const bool sends = bench_case.operation == Operation::send;
    if (bench_case.is_batch() && bench_case.is_gathered()) throw UsageError("give --batch or --gather, not both");
    if (bench_case.is_batch() && sends) throw UsageError("--batch is for --op write and read, not send");
    if (bench_case.is_gathered() && !sends) throw UsageError("--gather is only for --op send");
    if (bench_case.total_size() <= max_bench_size) return;
    const std::string size = format_size(static_cast<double>(bench_case.size));
    if (bench_case.is_gathered()) throw UsageError("--gather: the header and a body of " + size + " exceed 1 GiB");
    throw UsageError("--batch: " + std::to_string(bench_case.segment_count) + " segments of " + size +
                     " exceed 1 GiB; use fewer, or a smaller --size");
}

/// Throws a UsageError if the flags do not go together.
std::deque<BenchCase> list_cases(const BenchPlan& plan) {
    std::deque<BenchCase> cases;
    for (const Mode mode : plan.modes) {
        for (const Operation operation : list_operations(plan)) {
            for (const std::size_t size : plan.sizes) {
                const bool is_latency = mode == Mode::latency;
                cases.push_back({operation, is_latency, plan.verifies, size, plan.segment_count, plan.header_size});
                check_case(cases.back());
            }
        }
    }
    return cases;
}

/// Opens the idle connections, and then runs the cases one after another.
class BenchClient {
public:
    BenchClient(Program& program, const BenchPlan& plan)
        : program_(program), settings_(plan.settings), cases_left_(list_cases(plan)),
          idle_connections_left_(plan.idle_connections), report_(plan.prints_json) {
        start_next_step();
    }

private:
    void start_next_step() {
        if (idle_connections_left_ > 0) {
            open_idle_connection();
        } else if (!cases_left_.empty()) {
            run_next_case();
        } else {
            program_.session.close([this] { program_.finish(); });
        }
    }

    void open_idle_connection() {
        Options options = settings_.options;
        options.private_data = BenchRequest().encode();
        const auto on_connect = [this](const Error& failure, const Endpoint& server) {
            if (const Error error = failure ? failure : insist_on(bench_service, server)) {
                program_.finish(error);
                return;
            }
            --idle_connections_left_;
            start_next_step();
        };
        program_.session.connect(settings_.address, on_connect, options);
    }

    void run_next_case() {
        run_.emplace(program_, settings_, cases_left_.front(), [this](const BenchResult& result) {
            report_.add(result);
            cases_left_.pop_front();
            start_next_step();
        });
    }

    Program& program_;
    const BenchSettings& settings_;
    std::deque<BenchCase> cases_left_;
    std::size_t idle_connections_left_;
    BenchReport report_;
    std::optional<BenchRun> run_;
};

int run_bench(std::span<char*> words) {
    const BenchPlan plan = parse_plan(words);
    Program program(plan.settings.options.session);
    if (plan.listens) {
        serve_bench(program, plan.settings.address, plan.settings.options);
        return program.run();
    }
    BenchClient client(program, plan);
    return program.run();
}

} // namespace

const Command bench_command{"bench", "measure latency, bandwidth and message rate", bench_usage, bench_description,
                            run_bench};

} // namespace tool
