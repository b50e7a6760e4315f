#include "fuzz/fuzz.hpp"
#include "transport/iwarp/mpa.hpp"

#include <uvrdma/error.hpp>

using namespace uvrdma::detail;
using namespace uvrdma::detail::iwarp;

void test::fuzz(Bytes input) try {
    const unsigned choices = take_byte(input);
    const auto kind = (choices & 1) != 0 ? MpaFrame::Kind::reply : MpaFrame::Kind::request;
    const std::string key = (choices & 2) != 0 ? "" : encode({.kind = kind}).substr(0, 16);
    const std::string stream = key + as_string(input);
    Bytes rest = as_bytes(stream);
    const auto frame = take_mpa_frame(kind, rest);
    if (!frame) return;

    Bytes cut = as_bytes(stream).first(stream.size() - rest.size() - 1);
    expect(!take_mpa_frame(kind, cut), "a frame needs its last byte");
    const std::string encoded = encode(*frame);
    Bytes again = as_bytes(encoded);
    expect(take_mpa_frame(kind, again) == frame && again.empty(), "a frame reads back as it was written");

    const bool crc = (choices & 4) != 0;
    const Agreement agreed =
        kind == MpaFrame::Kind::request
            ? responders_agreement(make_reply(*frame, crc, {}))
            : initiators_agreement(make_request((choices & 8) != 0 ? 1 : 2, crc, true, {}), *frame);
    expect(agreed.crc == (crc || frame->crc), "CRCs are used if either side asks");
    expect(agreed.ird <= max_read_depth && agreed.ord <= max_read_depth, "the read depths stay within the limit");
} catch (const uvrdma::Error& error) {
    expect(error == std::errc::protocol_error, "a bad frame is a protocol error");
}
