#pragma once

#include "file.hpp"

namespace tool {

/// Where a new file belongs, and what it may do there.
struct Destination {
    std::string folder;
    std::string name;
    /// The file gets only the permissions that this, the umask and any file that it replaces all allow.
    FileMode mode = 0;
    bool may_replace = false;

    std::string path() const { return folder + "/" + name; }
    /// Throws an Error that says why, unless a file may get this name now.
    void check_name_is_free() const;
};

/// A file that gets its name from `commit`. Without that call nothing stays of it, even if the process is killed.
class NewFile {
public:
    explicit NewFile(Destination destination);
    NewFile(const NewFile&) = delete;
    NewFile& operator=(const NewFile&) = delete;
    ~NewFile();

    void write(std::span<const std::byte> bytes) const { file_.write(bytes); }
    /// Gives the file its name once it is on the disk, and waits until the name is there too.
    void commit();

private:
    File create() const;

    Destination destination_;
    std::string hidden_path_;
    File file_;
};

/// Returns what the hidden paths of this process in `folder` begin with, and those of no other process.
std::string hidden_path_prefix(const std::string& folder);

} // namespace tool
