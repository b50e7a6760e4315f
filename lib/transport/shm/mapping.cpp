#include "transport/shm/mapping.hpp"

#include "base/errors.hpp"
#include "loop/process_memory.hpp"
#include "loop/standard_descriptors.hpp"
#include "loop/system_errors.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <cerrno>

namespace uvrdma::detail::shm {
namespace {

constexpr int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
constexpr int madv_populate_write = 23; // MADV_POPULATE_WRITE, since Linux 5.14

// A file with closed parts counts as four mappings.
constexpr std::size_t max_mappings_with_closed_parts = 4096;

constinit Budget address_space;

std::size_t mapping_count() {
    return address_space.used() / file_size;
}

Budget::Lease lease_address_space() {
    if (mapping_count() >= max_mappings) {
        throw Error(std::errc::no_buffer_space,
                    std::to_string(max_mappings) + " connections of one process share memory already");
    }
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &limit);
    fit_to_kernels_limit(address_space, limit.rlim_cur, "VmSize:");
    Budget::Lease lease(address_space, Need::optional);
    if (lease.try_resize(file_size)) return lease;
    throw Error(std::errc::no_buffer_space, "the limit on address space (ulimit -v) leaves no room for more rings");
}

/// Undoes `mlockall`. A sandbox may kill a process that calls `munlock`, so that is called only for a locked ring.
/// MADV_DONTNEED tells: it fails on locked pages, and loses no data in a shared file.
void unlock(Ring ring) {
    const std::size_t page_size = in_whole_pages(1);
    if (madvise(ring.at(ring_size - page_size), page_size, MADV_DONTNEED) != 0) munlock(ring.at(0), ring_size);
}

/// A file that shrinks, or one of huge pages that have run out, raises SIGBUS. One on a disk can block the loop.
void check_is_safe(const Descriptor& file) {
    // The seals come first: asking for them involves no file system, and afterwards the size cannot change.
    const int found_seals = fcntl(file.get(), F_GET_SEALS);
    if (found_seals < 0 || (found_seals & seals) != seals) throw protocol_error("sent a file that is not sealed");
    struct statfs file_system {};
    if (fstatfs(file.get(), &file_system) != 0) throw system_error(errno, "fstatfs");
    if (file_system.f_type != TMPFS_MAGIC) throw protocol_error("sent a file that is not in ordinary memory");
    struct stat status {};
    if (fstat(file.get(), &status) != 0) throw system_error(errno, "fstat");
    if (status.st_size != file_size) throw protocol_error("sent a file of the wrong size");
}

} // namespace

Descriptor make_sealed_file() {
    rlimit limit{};
    // Going over this limit would raise SIGXFSZ.
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < file_size) {
        throw Error(std::errc::file_too_large,
                    "the limit on a file's size (ulimit -f) is below " + describe_size(file_size));
    }
    const StandardDescriptorGuard guard;
    Descriptor file(memfd_create("uvrdma", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!file) throw system_error(errno, "memfd_create");
    if (ftruncate(file.get(), file_size) != 0) throw system_error(errno, "ftruncate");
    if (fcntl(file.get(), F_ADD_SEALS, seals) != 0) throw system_error(errno, "sealing a file");
    return file;
}

Mapping::Mapping(const Descriptor& file) : address_space_(lease_address_space()) {
    check_is_safe(file);
    void* start = mmap(nullptr, file_size, PROT_NONE, MAP_SHARED, file.get(), 0);
    if (start == MAP_FAILED) throw system_error(errno, "mmap");
    start_.reset(static_cast<std::byte*>(start));
    madvise(start, file_size, MADV_NOHUGEPAGE); // an idle connection would hold the whole of one
    for (const Ring ring : {clients_ring(), servers_ring()}) {
        if (!try_open(ring)) throw system_error(errno, "mmap");
        if (!try_populate(ring, resting_size)) throw out_of_memory(resting_size);
        close_beyond_resting_size(ring);
    }
}

void Mapping::Unmap::operator()(std::byte* start) const noexcept {
    munmap(start, file_size);
}

bool try_open(Ring ring) {
    unlock(ring); // or it would get all of its pages now
    return mprotect(ring.at(0), ring_size, PROT_READ | PROT_WRITE) == 0;
}

void close_beyond_resting_size(Ring ring) {
    const std::size_t kept = in_whole_pages(resting_size);
    if (mapping_count() <= max_mappings_with_closed_parts) mprotect(ring.at(kept), ring_size - kept, PROT_NONE);
}

bool try_populate(Ring ring, std::size_t size) {
    // An older kernel does not know the advice, and gives each page when it is first touched.
    return madvise(ring.at(0), size, madv_populate_write) == 0 || errno == EINVAL;
}

void free_pages_beyond(Ring ring, std::size_t size) {
    const std::size_t kept = in_whole_pages(size);
    unlock(ring); // locked pages cannot be freed
    madvise(ring.at(kept), ring_size - kept, MADV_REMOVE);
}

} // namespace uvrdma::detail::shm
