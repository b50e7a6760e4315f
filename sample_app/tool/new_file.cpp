#include "new_file.hpp"

#include "system.hpp"

namespace tool {
namespace {

void remove_file(const std::string& path) {
    const FileCall removal(uv_fs_unlink, path.c_str());
}

std::string make_hidden_path(const std::string& folder) {
    static std::uint64_t count = 0;
    ++count;
    return hidden_path_prefix(folder) + std::to_string(count) + ".part";
}

} // namespace

std::string hidden_path_prefix(const std::string& folder) {
    // The process ID alone would not do, because hosts and containers may share a folder.
    static const std::string process = std::to_string(uv_os_getpid()) + "-" + std::to_string(uv_hrtime());
    return folder + "/.uvrdma-" + process + "-";
}

void Destination::check_name_is_free() const {
    const FileCall present(uv_fs_lstat, path().c_str());
    if (present.result == UV_ENOENT) return;
    present.result_or_throw(name);
    if (has_type(present.request.statbuf, S_IFDIR)) throw Error(std::errc::is_a_directory, name + " is a directory");
    if (may_replace) return;
    throw Error(std::errc::file_exists, name + " exists: start the receiver with --overwrite to replace it");
}

NewFile::NewFile(Destination destination)
    : destination_(std::move(destination)), hidden_path_(make_hidden_path(destination_.folder)), file_(create()) {}

NewFile::~NewFile() {
    remove_file(hidden_path_);
}

File NewFile::create() const {
    destination_.check_name_is_free();
    return create_temporary_file(destination_, hidden_path_);
}

void NewFile::commit() {
    const bool replaces = path_exists(destination_.path());
    give_name(file_, destination_, hidden_path_);
    try {
        sync_name(file_, destination_.folder);
    } catch (const Error&) {
        // A file that was replaced cannot be brought back, and the whole new one is better than none.
        if (!replaces) remove_file(destination_.path());
        throw;
    }
}

} // namespace tool
