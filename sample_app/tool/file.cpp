#include "file.hpp"

#include <algorithm>

namespace tool {
namespace {

constexpr FileMode permission_bits = 0777;
constexpr std::size_t most_mib_in_memory = 16;
constexpr std::size_t most_in_memory = most_mib_in_memory << 20;
constexpr std::size_t read_piece = 64 << 10;

/// One blocking call of libuv's file functions.
struct Call {
    template <class Function, class... Arguments>
    explicit Call(Function function, Arguments... arguments)
        : result(function(nullptr, &request, arguments..., nullptr)) {}
    Call(const Call&) = delete;
    ~Call() { uv_fs_req_cleanup(&request); }

    int checked(const std::string& subject) const { return result < 0 ? throw uv_error(result, subject) : result; }
    bool has_type(unsigned type) const { return result == 0 && (request.statbuf.st_mode & S_IFMT) == type; }
    FileMode mode() const { return static_cast<FileMode>(request.statbuf.st_mode) & permission_bits; }

    uv_fs_t request{};
    int result;
};

uv_buf_t buffer_of(std::span<const std::byte> bytes) {
    return uv_buf_init(reinterpret_cast<char*>(const_cast<std::byte*>(bytes.data())),
                       static_cast<unsigned>(bytes.size()));
}

std::vector<std::byte> read_to_end(const File& file) {
    std::vector<std::byte> contents;
    std::vector<std::byte> piece(read_piece);
    while (const std::size_t size = file.read_some(piece)) {
        if (contents.size() + size > most_in_memory) {
            throw Error(std::errc::file_too_large, file.path() + " is longer than its stated size, and over " +
                                                       std::to_string(most_mib_in_memory) + " MiB");
        }
        contents.insert(contents.end(), piece.data(), piece.data() + size);
    }
    return contents;
}

} // namespace

File::File(std::string path, int flags, FileMode mode)
    : path_(std::move(path)),
      descriptor_(Call(uv_fs_open, path_.c_str(), flags, static_cast<int>(mode)).checked(path_)) {}

File::~File() {
    const Call closing(uv_fs_close, descriptor_);
}

std::uint64_t File::stated_size() const {
    const Call status(uv_fs_fstat, descriptor_);
    if (!status.has_type(S_IFREG)) throw Error(std::errc::io_error, path_ + " is not an ordinary file");
    return status.request.statbuf.st_size;
}

FileMode File::mode() const {
    const Call status(uv_fs_fstat, descriptor_);
    status.checked(path_);
    return status.mode();
}

void File::set_mode(FileMode mode) const {
    Call(uv_fs_fchmod, descriptor_, static_cast<int>(mode)).checked(path_);
}

std::size_t File::read_some(std::span<std::byte> bytes) const {
    const uv_buf_t buffer = buffer_of(bytes);
    return static_cast<std::size_t>(Call(uv_fs_read, descriptor_, &buffer, 1U, -1).checked(path_));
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

// Without UV_FS_O_NONBLOCK, a named pipe would wait for a writer.
SourceFile::SourceFile(std::string path)
    : file_(std::move(path), UV_FS_O_RDONLY | UV_FS_O_NONBLOCK), size_(file_.stated_size()) {
    if (size_ > most_in_memory) return;
    contents_ = read_to_end(file_);
    size_ = contents_->size();
}

void SourceFile::read(std::span<std::byte> bytes) {
    const std::uint64_t start = position_;
    position_ += bytes.size();
    if (contents_) {
        std::copy_n(contents_->data() + start, bytes.size(), bytes.data());
        return;
    }
    while (!bytes.empty()) {
        const std::size_t size = file_.read_some(bytes);
        if (size == 0) throw Error(std::errc::io_error, file_.path() + " has shrunk while it was read");
        bytes = bytes.subspan(size);
    }
    std::array<std::byte, 1> beyond{};
    if (position_ == size_ && file_.read_some(beyond) != 0) {
        throw Error(std::errc::io_error, file_.path() + " has grown while it was read");
    }
}

NewFile::NewFile(const std::string& folder, const std::string& name, FileMode mode, bool may_replace)
    : name_(name), path_(folder + "/" + name), partial_path_(folder + "/.uvrdma-" + std::to_string(uv_os_getpid()) +
                                                             "-" + std::to_string(uv_hrtime()) + ".part"),
      may_replace_(may_replace) {
    check_name_is_free();
    const FileMode allowed = has_file_modes ? limit_by_replaced_file(mode & read_write_for_all) : read_write_for_all;
    file_.emplace(partial_path_, UV_FS_O_WRONLY | UV_FS_O_CREAT | UV_FS_O_EXCL, allowed);
}

NewFile::~NewFile() {
    file_.reset();
    const Call removal(uv_fs_unlink, partial_path_.c_str());
}

void NewFile::check_name_is_free() const {
    if (may_replace_ || Call(uv_fs_lstat, path_.c_str()).result != 0) return;
    throw Error(std::errc::file_exists, name_ + " exists: start the receiver with --overwrite to replace it");
}

FileMode NewFile::limit_by_replaced_file(FileMode mode) const {
    const Call status(uv_fs_stat, path_.c_str());
    return status.result == 0 ? mode & status.mode() : mode;
}

void NewFile::commit() {
    if (has_file_modes && may_replace_) {
        // The file to be replaced may have appeared, or become private, during the copy.
        const FileMode mode = file_->mode();
        const FileMode allowed = limit_by_replaced_file(mode);
        if (allowed != mode) file_->set_mode(allowed);
    }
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
