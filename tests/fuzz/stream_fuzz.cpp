#include "fuzz/fuzz.hpp"
#include "fuzz/stream_reader.hpp"

using uvrdma::detail::as_string;

void test::fuzz(Bytes input) {
    const unsigned choices = take_byte(input);
    const StreamReader::Settings settings{.crc = (choices & 1) != 0, .ready_signal = choices >> 1 & 3};
    const unsigned seed = take_byte(input) + 1;
    const StreamReader::Result whole = StreamReader(settings).read(as_string(input), 0);
    expect(whole.guards_are_intact, "only exposed memory is written");
    expect(StreamReader(settings).read(as_string(input), seed) == whole, "any split gives the same result");
}
