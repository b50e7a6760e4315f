#pragma once

// What libuv does not offer, and each system does in its own way. The calls block, and throw an Error.

#include "new_file.hpp"

namespace tool {

/// Returns the words of the command line. On Windows they are turned into UTF-8, which libuv and the peers expect.
std::vector<std::string> read_command_line(std::span<char*> words_of_main);

enum class Readiness : std::uint8_t { readable, writable };

void wait_until(Readiness wanted, const File& file);

/// Tells a file or a disk from a pipe, a socket, a terminal or another device.
bool stores_bytes(const File& file);

/// Lets the reader of a pipe or a socket see the end while this process goes on. Nothing may be written afterwards.
/// The descriptor stays valid, and other kinds of file are left alone.
/// A pipe ends only with its last writer, so it stays open while a parent such as `timeout` holds it. To end that
/// parent, this process would have to exit before it knows its exit status.
void send_end_of_file(const File& output);

/// Tells whether standard error is the socket that carries the data, as it is under inetd.
bool is_standard_error_a_connection();

/// Returns the permissions that a copy of `file` may have. On Windows they are 666 if all users may read it, else 600.
FileMode mode_for_copy(const File& file);

/// Makes a file to be written, which vanishes with this process. If it needs a name, it has `hidden_path`.
File create_temporary_file(const Destination& destination, const std::string& hidden_path);

/// Waits until such a file is on the disk, and then gives it its name for good. It limits the permissions again,
/// because the file to be replaced may have appeared, or become private, meanwhile.
void give_name(const File& file, const Destination& destination, const std::string& hidden_path);

/// Reports what closing `file` would, such as a write that a network file system has put off. It stays open.
void try_closing(const File& file);

/// Waits until the name that `file` has been given in `folder` is on the disk.
void sync_name(const File& file, const std::string& folder);

} // namespace tool
