// Serves a file as an NVMe-over-Fabrics disk, under any subsystem name, until SIGINT or SIGTERM.
//
//   nvme_target 192.0.2.1:4420 disk.img
//
// A Linux host attaches it like this:
//
//   modprobe nvme-rdma
//   echo transport=rdma,traddr=192.0.2.1,trsvcid=4420,nqn=example >/dev/nvme-fabrics
//
// Detach it before you stop the target, which then flushes the file:
//
//   echo 1 >/sys/class/nvme/nvme0/delete_controller
//
// A malformed command gets an error status, but a wrong key ends its connection. There is no discovery, discard,
// multipath or in-capsule data, and nothing coordinates several hosts.
//
// A Target makes a Queue of each connection, and a Queue makes an Exchange of each command. exchange.cpp has all of the
// RDMA operations, and limits.hpp all of the limits.
#include "log.hpp"
#include "target.hpp"

#include <csignal>

namespace {

/// Runs the loop until a signal has stopped the target, and its last command has ended.
void serve_until_signal(uv_loop_t* loop, nvme::Target& target) {
    const uv_signal_cb on_signal = [](uv_signal_t* watcher, int /*number*/) { uv_stop(watcher->loop); };
    std::map<int, uv_signal_t> watchers{{SIGINT, {}}, {SIGTERM, {}}};
    for (auto& [number, watcher] : watchers) {
        uv_signal_init(loop, &watcher);
        uv_signal_start(&watcher, on_signal, number);
    }
    nvme::log_line("listening on " + target.address());
    uv_run(loop, UV_RUN_DEFAULT);

    for (auto& [number, watcher] : watchers) uv_close(reinterpret_cast<uv_handle_t*>(&watcher), nullptr);
    target.stop();
    uv_run(loop, UV_RUN_DEFAULT);
}

bool flush_and_wait(uv_loop_t* loop, nvme::Disk& disk) {
    bool is_durable = false;
    disk.flush([&is_durable](bool has_succeeded) { is_durable = has_succeeded; });
    uv_run(loop, UV_RUN_DEFAULT);
    return is_durable;
}

} // namespace

int main(int argc, char** argv) try {
    if (argc != 3) throw std::invalid_argument("usage: nvme_target ADDRESS FILE");
    std::signal(SIGPIPE, SIG_IGN); // the disk must outlast the reader of its log
    uv_loop_t* loop = uv_default_loop();
    nvme::Disk disk(loop, argv[2]);
    nvme::Target target(loop, disk, argv[1]);
    serve_until_signal(loop, target);
    return flush_and_wait(loop, disk) ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
