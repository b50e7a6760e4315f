// This file takes the place of devices.cpp, adapter.cpp and check_immediates.cpp in a build without rdma-core.

#include "check_trials.hpp"
#include "devices.hpp"

namespace tool {
namespace {

#ifdef _WIN32
constexpr const char* why_no_device =
    "there is no NetworkDirect transport, and so no RDMA device and no kernel bypass, on Windows";
#else
constexpr const char* why_no_device = "this build has no verbs transport: build with rdma-core and -Dverbs=enabled";
#endif

} // namespace

MachineReport inspect_machine() {
    return {.faults = {why_no_device}};
}

DeviceRoute find_device_route(const Address& /*address*/) {
    return {false, why_no_device};
}

LocalPorts find_local_ports() {
    return {.ready = {}, .idle = {why_no_device}, .faults = {}, .devices = {}};
}

std::string describe_adapter(const uvrdma::Endpoint& /*endpoint*/) {
    return software_adapter;
}

coro::Task<> checking::try_immediates(Session& /*session*/, std::string /*address*/, // NOLINT(performance-*)
                                      std::optional<coro::Endpoint>& /*server*/, Load /*load*/) {
    throw Error(std::errc::not_supported, why_no_device);
}

} // namespace tool
