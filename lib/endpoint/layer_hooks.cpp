#include "endpoint/layer_hooks.hpp"

namespace uvrdma::detail {

// Each hook is called on a copy of the pointer, because the user's code may replace the layer meanwhile.

void LayerHooks::attach(std::shared_ptr<layering::Layer> layer, std::weak_ptr<Task> connection) {
    if (layer == layer_) return;
    if (calls_.loop().is_stopped()) {
        layer->on_detached();
        return;
    }
    const std::shared_ptr<layering::Layer> former = std::exchange(layer_, std::move(layer));
    connection_ = std::move(connection);
    has_job_ = false;
    if (!calls_.takes_callbacks()) calls_.wake(); // to tell it of the end
    if (former) former->on_detached();
}

void LayerHooks::detach() noexcept {
    has_job_ = false;
    if (const auto layer = std::move(layer_)) layer->on_detached();
}

bool LayerHooks::run_jobs() {
    Loop& loop = calls_.loop();
    if (!can_run_job() || loop.is_inherited()) return false;
    JobPacer& pacer = loop.job_pacer();
    std::uint64_t now_ns = uv_hrtime();
    if (!pacer.try_start(ticket_, now_ns)) {
        ticket_ = pacer.wait(connection_, now_ns);
        return false;
    }
    do {
        has_job_ = false;
        calls_.guard([layer = layer_] { layer->run_job(); });
        const std::uint64_t began_ns = std::exchange(now_ns, uv_hrtime());
        pacer.note_job(began_ns, now_ns);
    } while (has_job_ && !calls_.has_due() && !loop.is_inherited() && pacer.try_start(ticket_, now_ns));
    return true;
}

void LayerHooks::tell_closing() noexcept {
    if (const auto layer = layer_) layer->on_closing();
}

bool LayerHooks::tell_end() noexcept {
    if (calls_.loop().is_stopped()) return false;
    const auto layer = std::move(layer_);
    if (!layer) return false;
    bool is_heard = true; // what escapes is logged
    calls_.guard([&] { is_heard = layer->on_end(calls_.outcome().error()); });
    return is_heard;
}

} // namespace uvrdma::detail
