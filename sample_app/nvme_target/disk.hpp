#pragma once

#include <span>
#include <string>
#include <uvrdma/uvrdma.hpp>
#include <vector>

namespace nvme {

constexpr std::size_t block_size = 512;

/// A file, seen as a row of blocks. Its I/O runs on libuv's thread pool, and its callbacks on the loop.
/// It must outlive its operations.
class Disk {
public:
    using Done = uvrdma::Callback<void(bool has_succeeded)>;

    /// Throws `std::runtime_error` unless `path` is a writable, regular file of at least one block.
    Disk(uv_loop_t* loop, std::string path);
    Disk(const Disk&) = delete;
    Disk& operator=(const Disk&) = delete;
    ~Disk();

    /// A part of a block at the end of the file does not count, and is never touched.
    std::uint64_t block_count() const { return block_count_; }
    bool contains(std::uint64_t first_block, std::uint64_t count) const;
    /// The same for the same file each time, and different for the other files of this machine.
    const std::string& serial_number() const { return serial_number_; }

    /// The disk must contain the blocks, and `memory` must last until `done` runs.
    void read(std::uint64_t first_block, std::span<std::byte> memory, Done done);
    /// The rules of `read` apply.
    void write(std::uint64_t first_block, std::span<std::byte> memory, Done done);
    /// Makes all finished writes durable. Once a flush has failed, all later ones do.
    void flush(Done done);

private:
    using TransferCall = decltype(&uv_fs_read);

    void inspect_file();
    void close_file();
    void transfer(TransferCall call, const char* verb, std::uint64_t first_block, std::span<std::byte> memory,
                  Done done);
    void start_sync();
    void finish_sync(ssize_t result);

    uv_loop_t* loop_;
    std::string path_;
    uv_file file_ = -1;
    std::uint64_t block_count_ = 0;
    std::string serial_number_;
    std::vector<Done> running_flushes_;
    std::vector<Done> waiting_flushes_;
    bool has_lost_writes_ = false;
};

} // namespace nvme
