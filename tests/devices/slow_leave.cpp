// Preloaded into mckey, which as a sender leaves its group without waiting for its messages to go out.

#include <dlfcn.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>

extern "C" int rdma_leave_multicast(rdma_cm_id* id, sockaddr* addr) {
    sleep(1);
    return reinterpret_cast<decltype(&rdma_leave_multicast)>(dlsym(RTLD_NEXT, "rdma_leave_multicast"))(id, addr);
}
