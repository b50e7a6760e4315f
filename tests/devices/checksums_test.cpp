#include "devices/lab.hpp"
#include "support/process.hpp"

#include <random>

using namespace test;

namespace {

/// Without this, loopback would hand siw 64 KiB at a time, with hardly any cuts.
struct ShortSegments {
    ShortSegments() { shell("ip link set lo mtu 1501 gso_max_segs 1"); }
    ~ShortSegments() { shell("ip link set lo mtu 65536 gso_max_segs 65535"); }
};

} // namespace

TEST_CASE_FIXTURE(LabRig, "siw takes forced CRCs from the software transport, wherever TCP would cut the stream") {
    const ShortSegments short_segments;
    host = iwarp.host;
    server_options.transport = Transport::software;
    server_options.crc = true;
    const Pair pair = connect();
    const std::string source = pattern(500'000);
    std::string target(source.size(), '.');
    const Region region = client_session->expose(target, Access::write);
    const RemoteKey key = region.key(pair.client);
    std::minstd_rand random(1);
    for (std::size_t offset = 0; offset < source.size();) {
        const std::string_view piece = std::string_view(source).substr(offset, 1 + random() % 200);
        pair.server.write(key.slice(offset, piece.size()), piece);
        offset += piece.size();
    }
    const Outcome flushed;
    pair.server.flush(flushed.completion());
    CHECK_SUCCESS(await(flushed));
    CHECK((target == source));
}
