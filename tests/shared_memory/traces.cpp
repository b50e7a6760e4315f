#include "shared_memory/traces.hpp"

#include "support/data.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace test {
namespace {

constexpr const char* file_name = "/memfd:uvrdma (deleted)";

std::string folder_of(pid_t process) {
    return "/proc/" + (process == 0 ? "self" : std::to_string(process));
}

std::vector<std::string> lines_with(const std::string& text, const std::string& path) {
    std::ifstream file(path);
    if (!file) throw std::runtime_error("cannot read " + path);
    std::vector<std::string> found;
    for (std::string line; std::getline(file, line);) {
        if (contains(line, text)) found.push_back(line);
    }
    return found;
}

} // namespace

std::vector<std::span<std::byte>> mapped_rings(pid_t process) {
    std::vector<std::span<std::byte>> found;
    for (const std::string& line : lines_with(file_name, folder_of(process) + "/maps")) {
        void* start = nullptr;
        void* end = nullptr;
        char dash = 0;
        std::string rights;
        std::size_t offset = 0;
        std::istringstream(line) >> start >> dash >> end >> rights >> std::hex >> offset;
        // The parts of one file have a line each, if their rights differ.
        if (offset == 0) found.emplace_back();
        if (!found.empty()) found.back() = {static_cast<std::byte*>(start) - offset, static_cast<std::byte*>(end)};
    }
    return found;
}

std::size_t open_ring_files(pid_t process) {
    std::size_t count = 0;
    for (const auto& entry : std::filesystem::directory_iterator(folder_of(process) + "/fd")) {
        std::error_code closed_meanwhile;
        if (std::filesystem::read_symlink(entry, closed_meanwhile) == file_name) ++count;
    }
    return count;
}

std::size_t named_sockets() {
    return lines_with("@uvrdma-", "/proc/self/net/unix").size();
}

std::size_t bytes_in_pages(std::span<std::byte> mapping) {
    const auto page_size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    std::vector<unsigned char> pages(mapping.size() / page_size);
    if (mincore(mapping.data(), mapping.size(), pages.data()) != 0) throw std::runtime_error("mincore failed");
    const auto is_resident = [](unsigned char page) { return (page & 1) != 0; };
    return page_size * static_cast<std::size_t>(std::ranges::count_if(pages, is_resident));
}

} // namespace test
