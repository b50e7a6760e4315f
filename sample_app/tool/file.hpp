#pragma once

#include "program.hpp"

namespace tool {

/// An open file, whose calls block and throw an Error that names it.
class File {
public:
    /// `flags` are libuv's.
    File(std::string path, int flags);
    File(const File&) = delete;
    File& operator=(const File&) = delete;
    ~File();

    /// Throws unless it is an ordinary file.
    std::uint64_t size() const;
    /// Fills all of `bytes`.
    void read(std::span<std::byte> bytes) const;
    void write(std::span<const std::byte> bytes) const;
    /// Waits until all is on the disk.
    void sync() const;

private:
    std::string path_;
    uv_file descriptor_;
};

/// A file that gets its name only once it is whole, and else is removed.
class NewFile {
public:
    NewFile(const std::string& folder, const std::string& name, bool may_replace);
    NewFile(const NewFile&) = delete;
    NewFile& operator=(const NewFile&) = delete;
    ~NewFile();

    void write(std::span<const std::byte> bytes) const { file_->write(bytes); }
    void commit();

private:
    void check_name_is_free() const;

    std::string name_;
    std::string path_;
    std::string partial_path_;
    bool may_replace_;
    std::optional<File> file_;
};

bool is_folder(const std::string& path);

} // namespace tool
