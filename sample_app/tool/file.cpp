#include "file.hpp"

#include <algorithm>

namespace tool {
namespace {

constexpr FileMode permission_bits = 0777;
constexpr std::size_t max_mib_in_memory = 16;
constexpr std::size_t max_bytes_in_memory = max_mib_in_memory << 20;
constexpr std::size_t read_size = 64 << 10;
constexpr std::int64_t current_position = -1;

/// One blocking call of libuv's file functions.
struct FileCall {
    template <class Function, class... Arguments>
    explicit FileCall(Function function, Arguments... arguments)
        : result(function(nullptr, &request, arguments..., nullptr)) {}
    FileCall(const FileCall&) = delete;
    ~FileCall() { uv_fs_req_cleanup(&request); }

    int result_or_throw(const std::string& subject) const {
        if (result < 0) throw uv_error(result, subject);
        return result;
    }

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
    std::vector<std::byte> piece(read_size);
    while (true) {
        const std::size_t size = file.read_some(piece);
        if (size == 0) return contents;
        if (contents.size() + size > max_bytes_in_memory) {
            throw Error(std::errc::file_too_large, file.path() + " is longer than its stated size, and over " +
                                                       std::to_string(max_mib_in_memory) + " MiB");
        }
        contents.insert(contents.end(), piece.data(), piece.data() + size);
    }
}

/// The process ID and the time keep the names of simultaneous copies apart.
std::string make_partial_name() {
    return ".uvrdma-" + std::to_string(uv_os_getpid()) + "-" + std::to_string(uv_hrtime()) + ".part";
}

} // namespace

File::File(std::string path, int flags, FileMode mode)
    : path_(std::move(path)),
      descriptor_(FileCall(uv_fs_open, path_.c_str(), flags, static_cast<int>(mode)).result_or_throw(path_)) {}

File::~File() {
    const FileCall closing(uv_fs_close, descriptor_);
}

std::uint64_t File::stated_size() const {
    const FileCall status(uv_fs_fstat, descriptor_);
    if (!status.has_type(S_IFREG)) throw Error(std::errc::io_error, path_ + " is not an ordinary file");
    return status.request.statbuf.st_size;
}

FileMode File::mode() const {
    const FileCall status(uv_fs_fstat, descriptor_);
    status.result_or_throw(path_);
    return status.mode();
}

void File::set_mode(FileMode mode) const {
    FileCall(uv_fs_fchmod, descriptor_, static_cast<int>(mode)).result_or_throw(path_);
}

std::size_t File::read_some(std::span<std::byte> bytes) const {
    const uv_buf_t buffer = buffer_of(bytes);
    const FileCall reading(uv_fs_read, descriptor_, &buffer, 1U, current_position);
    return static_cast<std::size_t>(reading.result_or_throw(path_));
}

void File::write(std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
        const uv_buf_t buffer = buffer_of(bytes);
        const FileCall writing(uv_fs_write, descriptor_, &buffer, 1U, current_position);
        const auto written = static_cast<std::size_t>(writing.result_or_throw(path_));
        bytes = bytes.subspan(written);
    }
}

void File::sync() const {
    FileCall(uv_fs_fsync, descriptor_).result_or_throw(path_);
}

// Without UV_FS_O_NONBLOCK, a named pipe would wait for a writer.
SourceFile::SourceFile(std::string path)
    : file_(std::move(path), UV_FS_O_RDONLY | UV_FS_O_NONBLOCK), size_(file_.stated_size()) {
    if (size_ > max_bytes_in_memory) return;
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
    : name_(name), path_(folder + "/" + name), partial_path_(folder + "/" + make_partial_name()),
      may_replace_(may_replace) {
    check_name_is_free();
    const FileMode allowed = has_file_modes ? limit_by_replaced_file(mode & read_write_for_all) : read_write_for_all;
    file_.emplace(partial_path_, UV_FS_O_WRONLY | UV_FS_O_CREAT | UV_FS_O_EXCL, allowed);
}

NewFile::~NewFile() {
    file_.reset();
    const FileCall removal(uv_fs_unlink, partial_path_.c_str());
}

void NewFile::check_name_is_free() const {
    if (may_replace_ || !path_exists(path_)) return;
    throw Error(std::errc::file_exists, name_ + " exists: start the receiver with --overwrite to replace it");
}

FileMode NewFile::limit_by_replaced_file(FileMode mode) const {
    const FileCall status(uv_fs_stat, path_.c_str());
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
    if (!may_replace_) {
        // A link never replaces a file that has appeared meanwhile, but not every file system has links.
        const FileCall linking(uv_fs_link, partial_path_.c_str(), path_.c_str());
        if (linking.result == 0) return;
    }
    check_name_is_free();
    FileCall(uv_fs_rename, partial_path_.c_str(), path_.c_str()).result_or_throw(name_);
}

bool path_exists(const std::string& path) {
    return FileCall(uv_fs_lstat, path.c_str()).result == 0;
}

bool is_folder(const std::string& path) {
    return FileCall(uv_fs_stat, path.c_str()).has_type(S_IFDIR);
}

} // namespace tool
