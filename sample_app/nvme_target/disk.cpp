#include "disk.hpp"

#include "log.hpp"

#include <memory>
#include <sstream>
#include <stdexcept>
#include <sys/stat.h>

namespace nvme {
namespace {

using OnResult = uvrdma::Callback<void(ssize_t)>;

struct FileRequest {
    uv_fs_t request{};
    OnResult on_result;
};

void finish_request(uv_fs_t* request) {
    const std::unique_ptr<FileRequest> finished(static_cast<FileRequest*>(request->data));
    const ssize_t result = request->result;
    uv_fs_req_cleanup(request);
    finished->on_result(result);
}

/// `finish_request` frees it. libuv refuses a request at once only for null arguments, so that always runs.
uv_fs_t* make_request(OnResult on_result) {
    auto* made = new FileRequest{.on_result = std::move(on_result)};
    made->request.data = made;
    return &made->request;
}

std::string describe_failure(ssize_t result) {
    return result < 0 ? uv_strerror(static_cast<int>(result)) : "only a part of the bytes moved";
}

} // namespace

Disk::Disk(uv_loop_t* loop, std::string path) : loop_(loop), path_(std::move(path)) {
    uv_fs_t request;
    file_ = uv_fs_open(loop_, &request, path_.c_str(), UV_FS_O_RDWR | UV_FS_O_NOCTTY, 0, nullptr);
    uv_fs_req_cleanup(&request);
    if (file_ < 0) throw std::runtime_error("cannot open " + path_ + ": " + uv_strerror(file_));
    try {
        inspect_file();
    } catch (...) {
        close_file();
        throw;
    }
}

Disk::~Disk() {
    close_file();
}

void Disk::inspect_file() {
    uv_fs_t request;
    const int error = uv_fs_fstat(loop_, &request, file_, nullptr);
    const uv_stat_t facts = request.statbuf;
    uv_fs_req_cleanup(&request);
    if (error != 0) throw std::runtime_error("cannot inspect " + path_ + ": " + uv_strerror(error));
    if (!S_ISREG(facts.st_mode)) throw std::runtime_error(path_ + " is not a regular file");
    block_count_ = facts.st_size / block_size;
    if (block_count_ == 0) {
        throw std::runtime_error(path_ + " is smaller than one block of " + std::to_string(block_size) + " bytes");
    }

    std::ostringstream serial_number;
    serial_number << std::hex << facts.st_dev << '-' << facts.st_ino;
    serial_number_ = serial_number.str();
}

void Disk::close_file() {
    uv_fs_t request;
    uv_fs_close(loop_, &request, file_, nullptr);
    uv_fs_req_cleanup(&request);
}

bool Disk::contains(std::uint64_t first_block, std::uint64_t count) const {
    return first_block < block_count_ && count <= block_count_ - first_block; // a sum could overflow
}

void Disk::read(std::uint64_t first_block, std::span<std::byte> memory, Done done) {
    transfer(uv_fs_read, "read", first_block, memory, std::move(done));
}

void Disk::write(std::uint64_t first_block, std::span<std::byte> memory, Done done) {
    transfer(uv_fs_write, "write", first_block, memory, std::move(done));
}

void Disk::transfer(TransferCall call, const char* verb, std::uint64_t first_block, std::span<std::byte> memory,
                    Done done) {
    auto on_result = [this, verb, size = std::ssize(memory), done = std::move(done)](ssize_t result) mutable {
        // A regular file moves fewer bytes only if it has shrunk, or its file system is full.
        const bool is_complete = result == size;
        if (!is_complete) log_line(std::string("cannot ") + verb + " " + path_ + ": " + describe_failure(result));
        done(is_complete);
    };
    const uv_buf_t buffer = uv_buf_init(reinterpret_cast<char*>(memory.data()), static_cast<unsigned>(memory.size()));
    const auto offset = static_cast<std::int64_t>(first_block * block_size);
    call(loop_, make_request(std::move(on_result)), file_, &buffer, 1, offset, finish_request);
}

// A sync that is under way may miss the latest writes, so a flush waits for the next one. Only one runs at a time,
// because Linux reports a lost write to only one of them.
void Disk::flush(Done done) {
    waiting_flushes_.push_back(std::move(done));
    if (running_flushes_.empty()) start_sync();
}

void Disk::start_sync() {
    uv_fs_t* request = make_request([this](ssize_t result) { finish_sync(result); });
    running_flushes_.swap(waiting_flushes_);
    uv_fs_fdatasync(loop_, request, file_, finish_request);
}

void Disk::finish_sync(ssize_t result) {
    if (result < 0) {
        log_line("cannot flush " + path_ + ": " + describe_failure(result));
        has_lost_writes_ = true; // Linux does not write the pages again, so a later sync would succeed without them
    }
    std::vector<Done> finished = std::exchange(running_flushes_, {});
    if (!waiting_flushes_.empty()) start_sync();
    for (Done& done : finished) done(!has_lost_writes_);
}

} // namespace nvme
