#include "file.hpp"

namespace tool {
namespace {

/// One blocking call of libuv's file functions.
struct Call {
    template <class Function, class... Arguments>
    explicit Call(Function function, Arguments... arguments)
        : result(function(nullptr, &request, arguments..., nullptr)) {}
    Call(const Call&) = delete;
    ~Call() { uv_fs_req_cleanup(&request); }

    int checked(const std::string& subject) const { return result < 0 ? throw uv_error(result, subject) : result; }
    bool has_type(unsigned type) const { return result == 0 && (request.statbuf.st_mode & S_IFMT) == type; }

    uv_fs_t request{};
    int result;
};

uv_buf_t buffer_of(std::span<const std::byte> bytes) {
    return uv_buf_init(reinterpret_cast<char*>(const_cast<std::byte*>(bytes.data())),
                       static_cast<unsigned>(bytes.size()));
}

} // namespace

File::File(std::string path, int flags)
    : path_(std::move(path)), descriptor_(Call(uv_fs_open, path_.c_str(), flags, 0666).checked(path_)) {}

File::~File() {
    const Call closing(uv_fs_close, descriptor_);
}

std::uint64_t File::size() const {
    const Call status(uv_fs_fstat, descriptor_);
    if (!status.has_type(S_IFREG)) throw Error(std::errc::io_error, path_ + " is not an ordinary file");
    return status.request.statbuf.st_size;
}

void File::read(std::span<std::byte> bytes) const {
    while (!bytes.empty()) {
        const uv_buf_t buffer = buffer_of(bytes);
        const int size = Call(uv_fs_read, descriptor_, &buffer, 1U, -1).checked(path_);
        if (size == 0) throw Error(std::errc::io_error, path_ + " has shrunk while it was read");
        bytes = bytes.subspan(static_cast<std::size_t>(size));
    }
}

void File::write(std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
        const uv_buf_t buffer = buffer_of(bytes);
        bytes = bytes.subspan(static_cast<std::size_t>(Call(uv_fs_write, descriptor_, &buffer, 1U, -1).checked(path_)));
    }
}

void File::sync() const {
    Call(uv_fs_fsync, descriptor_).checked(path_);
}

NewFile::NewFile(const std::string& folder, const std::string& name, bool may_replace)
    : name_(name), path_(folder + "/" + name), partial_path_(folder + "/.uvrdma-" + std::to_string(uv_os_getpid()) +
                                                             "-" + std::to_string(uv_hrtime()) + ".part"),
      may_replace_(may_replace) {
    check_name_is_free();
    file_.emplace(partial_path_, UV_FS_O_WRONLY | UV_FS_O_CREAT | UV_FS_O_EXCL);
}

NewFile::~NewFile() {
    file_.reset();
    const Call removal(uv_fs_unlink, partial_path_.c_str());
}

void NewFile::check_name_is_free() const {
    if (may_replace_ || Call(uv_fs_lstat, path_.c_str()).result != 0) return;
    throw Error(std::errc::file_exists, name_ + " exists: start the receiver with --overwrite to replace it");
}

void NewFile::commit() {
    file_->sync();
    file_.reset();
    // A link never replaces a file that has appeared meanwhile, but not every file system has links.
    if (!may_replace_ && Call(uv_fs_link, partial_path_.c_str(), path_.c_str()).result == 0) return;
    check_name_is_free();
    Call(uv_fs_rename, partial_path_.c_str(), path_.c_str()).checked(name_);
}

bool is_folder(const std::string& path) {
    return Call(uv_fs_stat, path.c_str()).has_type(S_IFDIR);
}

} // namespace tool
