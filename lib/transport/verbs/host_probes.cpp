#include "transport/verbs/host_probes.hpp"

namespace uvrdma::detail::verbs {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t probes_before_silence = 8;
constexpr std::size_t max_hosts = 4096;
constexpr int resolve_timeout_ms = 2000;
// An answer is remembered long enough for every waiting link to see it.
constexpr auto answer_memory = 1s;
// A host that was only overloaded answers late, or answers the kernel's repeat after 4.3 s.
constexpr auto time_for_late_answers = 5s;
constexpr auto silence_memory = 60s;

std::string key_of(const HostProbes::Path& path) {
    return path.peer.host() + " from " + (path.source ? path.source->host() : "");
}

} // namespace

class HostProbes::Host final : private CmHandler {
public:
    Host(HostProbes& owner, const Path& path, std::chrono::milliseconds interval)
        : owner_(owner), path_(path), interval_(interval), timer_(owner.loop_, [this] { on_timer(); }) {
        send_probe();
    }

    Finding finding() const { return finding_; }

    void note_answer() {
        finding_ = Finding::answers;
        timer_.start(answer_memory);
    }

private:
    // The interval begins when the probe is out, so a busy loop cannot make a host look silent.
    void send_probe() try {
        CmId& id = probes_.emplace_back(owner_.channel_, static_cast<CmHandler*>(this), RDMA_PS_UDP);
        if (path_.source) id.bind(path_.source->with_port(0));
        if (rdma_resolve_addr(id.get(), nullptr, path_.peer.with_port(0).get(), resolve_timeout_ms) != 0) give_up();
    } catch (const Error&) {
        give_up();
    }

    void on_cm_event(const CmEvent& event) override {
        const bool is_refusal = event.type == RDMA_CM_EVENT_UNREACHABLE && event.status > 0;
        if (is_refusal || event.type == RDMA_CM_EVENT_ESTABLISHED) {
            note_answer();
            return;
        }
        if (finding_ != Finding::unknown) return;
        if (event.type == RDMA_CM_EVENT_ADDR_RESOLVED) {
            if (rdma_resolve_route(event.id, resolve_timeout_ms) != 0) give_up();
        } else if (event.type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
            send_request(event.id);
        } else {
            give_up();
        }
    }

    void send_request(rdma_cm_id* id) {
        rdma_conn_param no_parameters{};
        if (rdma_connect(id, &no_parameters) == 0) {
            timer_.start(interval_);
        } else {
            give_up();
        }
    }

    void on_id_lost(const Error& /*why*/) override { give_up(); }

    /// A probe that could not be sent proves nothing.
    void give_up() {
        is_over_ = true;
        timer_.start(interval_);
    }

    void on_timer() {
        if (is_over_ || finding_ == Finding::answers) {
            owner_.hosts_.erase(key_of(path_));
        } else if (finding_ == Finding::silent) {
            probes_.clear();
            is_over_ = true;
            timer_.start(silence_memory - time_for_late_answers);
        } else if (probes_.size() == probes_before_silence) {
            finding_ = Finding::silent;
            timer_.start(time_for_late_answers);
        } else {
            send_probe();
        }
    }

    HostProbes& owner_;
    Path path_;
    std::chrono::milliseconds interval_;
    Timer timer_;
    Finding finding_ = Finding::unknown;
    bool is_over_ = false;
    std::vector<CmId> probes_;
};

HostProbes::HostProbes(Loop& loop, std::shared_ptr<CmChannel> channel) : loop_(loop), channel_(std::move(channel)) {}

HostProbes::~HostProbes() = default;

HostProbes::Finding HostProbes::finding(const Path& path) const {
    const auto found = hosts_.find(key_of(path));
    return found == hosts_.end() ? Finding::unknown : found->second->finding();
}

void HostProbes::probe(const Path& path, std::chrono::milliseconds interval) {
    const std::string key = key_of(path);
    if (hosts_.size() >= max_hosts || hosts_.contains(key)) return;
    hosts_.emplace(key, std::make_unique<Host>(*this, path, interval));
}

void HostProbes::note_answer(const Path& path) {
    const auto found = hosts_.find(key_of(path));
    if (found != hosts_.end()) found->second->note_answer();
}

void HostProbes::clear() {
    hosts_.clear();
}

Error silent_host_error() {
    return {std::errc::timed_out, "the host does not answer RDMA requests: it has no RDMA device, or the network "
                                  "drops their packets (for RoCE, UDP port 4791)"};
}

} // namespace uvrdma::detail::verbs
