#include "addresses.hpp"
#include "commands.hpp"
#include "copy.hpp"
#include "service.hpp"
#include "text.hpp"

namespace tool {
namespace {

constexpr const char* cp_usage = R"(usage: uvrdma cp FILE ADDRESS [NAME]
       uvrdma cp --listen ADDRESS DIRECTORY
Each run sends one FILE. NAME gives the copy another name.)";

constexpr const char* cp_description =
    R"(Copies a file into the receiver's directory, with one-sided reads and a checksum. The copy gets its name only
once it is whole. The receiver serves anyone who can reach it, until it is interrupted.

The copy fails if the file changes while it is read, so the sender reads it twice. A file that states a wrong size,
as those in /proc and /sys do, may hold up to 16 MiB.
If ADDRESS has no port, it must not be the name of a local file, and NAME must not look like an address or a port.)";

#ifdef _WIN32
constexpr const char* separators = "/\\:";
#else
constexpr const char* separators = "/";
#endif

/// What the sender's operands ask for.
struct Transfer {
    std::string path;
    std::string address;
    std::string name;
    /// If this is not empty, it is added to an error that a wrong order of the operands may have caused.
    std::string order_hint;
};

/// Without a port, almost any word is an address. So `cp a b HOST` must not send the file a to a host named b.
void refuse_misplaced_operands(const std::vector<std::string>& operands) {
    const std::string& address = operands[1];
    if (!lacks_port(address)) return;
    std::string fault;
    if (path_exists(address)) {
        fault = in_quotes(address) + " is a local file or directory, but it stands in the place of ADDRESS";
    } else if (operands.size() == 3 && looks_like_address_or_port(operands[2])) {
        fault = in_quotes(operands[2]) + " looks like an address or a port, but it stands in the place of NAME";
    } else {
        return;
    }
    throw UsageError(fault + ". If that is what you mean, write ADDRESS with its port.");
}

Transfer read_transfer(const std::vector<std::string>& operands) {
    refuse_misplaced_operands(operands);
    Transfer transfer;
    transfer.path = operands[0];
    transfer.address = read_address(operands[1], Side::connecting);
    if (operands.size() == 2) {
        transfer.name = transfer.path.substr(transfer.path.find_last_of(separators) + 1);
        return transfer;
    }
    transfer.name = operands[2];
    if (lacks_port(operands[1])) {
        transfer.order_hint = "Each run sends one file, so " + in_quotes(operands[1]) +
                              " was taken for the ADDRESS in: uvrdma cp FILE ADDRESS [NAME]";
    }
    return transfer;
}

Error with_hint(const Error& error, const std::string& hint) {
    if (hint.empty()) return error;
    return {error.code(), error.message() + ". " + hint};
}

SourceFile open_source(const Transfer& transfer) {
    try {
        return SourceFile(transfer.path);
    } catch (const Error& error) {
        throw with_hint(error, transfer.order_hint);
    }
}

coro::Task<> connect_and_send(Program& program, Transfer transfer, Options options, bool shows_progress) {
    try {
        SourceFile file = open_source(transfer);
        options.private_data = cp_service.protocol;
        const coro::Endpoint receiver = co_await coro::connect(program.session, transfer.address, options);
        if (const Error error = insist_on(cp_service, receiver)) throw Error(error);
        warn_of_fallback(receiver);
        co_await send_file(program.session, receiver, file, transfer.name, shows_progress);
        program.session.close([&program] { program.finish(); });
    } catch (const Error& error) {
        program.finish(error == Errc::unknown_host ? with_hint(error, transfer.order_hint) : error);
    }
}

int run_sender(const std::vector<std::string>& operands, const CommandOptions& options, bool shows_progress) {
    const Transfer transfer = read_transfer(operands);
    Program program(options.session);
    coro::spawn(program.session, connect_and_send(program, transfer, options, shows_progress));
    return program.run();
}

int run_receiver(const std::vector<std::string>& operands, const CommandOptions& options, bool may_replace) {
    if (operands.size() > 2) throw UsageError("unexpected " + in_quotes(operands[2]));
    const std::string address = read_address(operands[0], Side::listening);
    const CopyTarget target{operands[1], may_replace};
    if (!is_folder(target.folder)) throw UsageError(target.folder + " is not a directory");
    FileCall(uv_fs_access, target.folder.c_str(), W_OK).result_or_throw(target.folder);

    Program program(options.session);
    const auto on_sender = [&](const Endpoint& sender) {
        coro::spawn(program.session, receive_file(coro::Endpoint(sender), target));
    };
    const Listener listener = listen_for(cp_service, program.session, address, on_sender, options);
    program.announce_server(listener.address());
    return program.run();
}

int run_cp(std::span<char*> words) {
    // The file's bytes travel by reads, so every message is small.
    CommandOptions options{{.max_message_size = 4096}};
    bool listens = false;
    bool may_replace = false;
    bool shows_progress = uv_guess_handle(2) == UV_TTY;
    const std::vector<Flag> flags{
        switch_flag("listen", "be the receiver", listens),
        switch_flag("overwrite", "let the receiver replace files", may_replace),
        switch_flag("progress", "show the progress bar also without a terminal", shows_progress),
    };
    const auto operands = parse_command_line({cp_command, 2, 3, with_connection_flags(options, flags)}, words);

    if (listens) return run_receiver(operands, options, may_replace);
    if (may_replace) throw UsageError("--overwrite is for the receiver");
    return run_sender(operands, options, shows_progress);
}

} // namespace

const Command cp_command{"cp", "copy a file", cp_usage, cp_description, run_cp};

} // namespace tool
