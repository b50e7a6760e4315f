#pragma once

#include "program.hpp"

namespace tool {

/// Permission bits, as `chmod` takes them.
using FileMode = unsigned;
constexpr FileMode read_write_for_all = 0666;

#ifdef _WIN32
constexpr bool has_file_modes = false;
#else
constexpr bool has_file_modes = true;
#endif

/// An open file, whose calls block and throw an Error that names it.
class File {
public:
    /// `flags` are libuv's. A new file gets `mode`, less the umask.
    File(std::string path, int flags, FileMode mode = 0);
    File(const File&) = delete;
    File& operator=(const File&) = delete;
    ~File();

    const std::string& path() const { return path_; }
    /// Returns the size that the file system reports. Throws unless this is an ordinary file.
    std::uint64_t stated_size() const;
    FileMode mode() const;
    void set_mode(FileMode mode) const;
    /// Returns the number of bytes read, which is 0 at the end of the file.
    std::size_t read_some(std::span<std::byte> bytes) const;
    void write(std::span<const std::byte> bytes) const;
    /// Waits until all that was written is on the disk.
    void sync() const;

private:
    std::string path_;
    uv_file descriptor_;
};

/// An ordinary file to be read from start to end, whose size must be known beforehand.
/// Files in /proc and /sys state a wrong size, so a file that claims to be small is read into memory at once.
class SourceFile {
public:
    explicit SourceFile(std::string path);

    std::uint64_t size() const { return size_; }
    FileMode mode() const { return file_.mode(); }
    /// Fills `bytes` with the next part of the file. Throws if the file turns out not to end at `size`.
    void read(std::span<std::byte> bytes);

private:
    File file_;
    std::uint64_t size_;
    std::uint64_t position_ = 0;
    std::optional<std::vector<std::byte>> contents_;
};

/// A file that is written under a hidden name. It gets its real name from `commit`, and is removed without that call.
class NewFile {
public:
    /// The file gets only the permissions that `mode`, the umask and any file that it replaces all allow.
    /// It is never executable.
    NewFile(const std::string& folder, const std::string& name, FileMode mode, bool may_replace);
    NewFile(const NewFile&) = delete;
    NewFile& operator=(const NewFile&) = delete;
    ~NewFile();

    void write(std::span<const std::byte> bytes) const { file_->write(bytes); }
    /// Waits until the file is on the disk, and gives it its name.
    void commit();

private:
    void check_name_is_free() const;
    FileMode limit_by_replaced_file(FileMode mode) const;

    std::string name_;
    std::string path_;
    std::string partial_path_;
    bool may_replace_;
    std::optional<File> file_;
};

bool path_exists(const std::string& path);
bool is_folder(const std::string& path);

} // namespace tool
