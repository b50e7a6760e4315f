#include "commands.hpp"
#include "copy.hpp"

namespace tool {
namespace {

constexpr const char* usage = R"(usage: uvrdma cp FILE ADDRESS [NAME]
       uvrdma cp --listen ADDRESS DIRECTORY)";

constexpr const char* description =
    R"(Copies a file into the receiver's directory, with one-sided reads and a checksum. The copy gets its name only
once it is whole. The receiver serves anyone who can reach it, until it is interrupted.)";

#ifdef _WIN32
constexpr const char* separators = "/\\:";
#else
constexpr const char* separators = "/";
#endif

coro::Task<> call(Program& program, const std::vector<std::string>& operands, Options options, bool shows_progress) {
    const std::string& path = operands[0];
    const std::string name = operands.size() == 3 ? operands[2] : path.substr(path.find_last_of(separators) + 1);
    try {
        SourceFile file(path);
        options.private_data = senders_private_data(file);
        const coro::Endpoint receiver = co_await coro::connect(program.session, operands[1], options);
        co_await send_file(program.session, receiver, file, name, shows_progress);
        program.session.close([&program] { program.finish(); });
    } catch (const Error& error) {
        program.finish(error);
    }
}

int run_cp(std::span<char*> words) {
    Options options{.max_message_size = 4096};
    bool listens = false;
    bool shows_progress = uv_guess_handle(2) == UV_TTY;
    CopyTarget target;
    const std::vector<Flag> flags{
        switch_flag("listen", "be the receiver", listens),
        switch_flag("overwrite", "let the receiver replace files", target.may_replace),
        switch_flag("progress", "show the progress bar also without a terminal", shows_progress)};
    const std::vector<std::string> operands =
        parse_command_line({cp_command, 2, 3, with_connection_flags(options, flags)}, words);
    if (listens && operands.size() > 2) throw UsageError("unexpected \"" + operands[2] + "\"");
    if (!listens && target.may_replace) throw UsageError("--overwrite is for the receiver");
    if (listens && !is_folder(operands[1])) throw UsageError(operands[1] + " is not a directory");

    Program program;
    if (listens) {
        target.folder = operands[1];
        options.private_data = receivers_private_data();
        const auto serve = [&](const Endpoint& sender) {
            coro::spawn(program.session, receive_file(coro::Endpoint(sender), target));
        };
        program.announce_server(program.session.listen(operands[0], serve, options).address());
    } else {
        coro::spawn(program.session, call(program, operands, options, shows_progress));
    }
    return program.run();
}

} // namespace

const Command cp_command{"cp", "copy a file", usage, description, run_cp};

} // namespace tool
