#include "fuzz/stream_reader.hpp"
#include "support/rig.hpp"
#include "support/wire.hpp"
#include "transport/iwarp/mpa.hpp"

#include <random>

using namespace test;

namespace {

/// A legal stream of random sends, writes, reads and responses, and what it must lead to.
struct RandomStream {
    explicit RandomStream(std::uint64_t seed) : random(seed) {
        for (int count = 0; count < 20; ++count) {
            const std::uint64_t kind = random() % 8;
            if (kind < 4) add_send();
            if (kind == 4 || kind == 5) add_write();
            if (kind == 6 && read_requests < 4) add(wire::reading(++read_requests, StreamReader::readable_key, 0, 200));
            if (kind == 7 && reads.size() < 2) add_response();
        }
    }

    void add(const std::string& segment) { bytes += wire::fpdu(segment, false); }

    template <class Segment> void add_in_segments(const std::string& data, Segment segment) {
        for (std::size_t offset = 0;;) {
            const std::string piece = data.substr(offset, random() % 2 == 0 ? data.size() : random() % 200);
            const bool last = offset + piece.size() == data.size();
            add(segment(offset, piece, last));
            offset += piece.size();
            if (last) return;
        }
    }

    void add_send() {
        messages.push_back(pattern(random() % (StreamReader::receive_size + 1), random()));
        add_in_segments(messages.back(), [&](std::size_t offset, const std::string& piece, bool last) {
            const auto msn = static_cast<std::uint32_t>(messages.size());
            return wire::untagged({.msn = msn, .offset = offset, .last = last}, piece);
        });
    }

    void add_write() {
        const std::size_t start = random() % writable.size();
        const std::string data = pattern(random() % (writable.size() - start + 1), random());
        writable.replace(start, data.size(), data);
        add_in_segments(data, [&](std::size_t offset, const std::string& piece, bool last) {
            return wire::tagged(wire::write, StreamReader::writable_key, start + offset, piece, last);
        });
    }

    void add_response() {
        reads.push_back(pattern(StreamReader::read_size, random()));
        add_in_segments(reads.back(), [&](std::size_t offset, const std::string& piece, bool last) {
            return wire::tagged(wire::read_response, StreamReader::sink_key, offset, piece, last);
        });
    }

    std::mt19937_64 random;
    std::string bytes;
    std::vector<std::string> messages;
    std::vector<std::string> reads;
    std::string writable = std::string(StreamReader::region_size, '.');
    std::uint32_t read_requests = 0;
};

} // namespace

TEST_CASE("any split of a legal stream gives its messages, writes and reads") {
    for (std::uint64_t seed = 0; seed < 500; ++seed) {
        CAPTURE(seed);
        const RandomStream stream(seed);
        const auto result = StreamReader({.crc = seed % 3 == 0}).read(stream.bytes, seed % 10 == 0 ? 0 : seed);
        CHECK(result.error == "");
        CHECK((result.messages == stream.messages && result.reads == stream.reads));
        CHECK((result.writable == stream.writable && result.guards_are_intact));
    }
}

TEST_CASE("any split of a damaged stream gives the same result") {
    std::size_t refused = 0;
    for (std::uint64_t seed = 1; seed <= 500; ++seed) {
        CAPTURE(seed);
        RandomStream stream(seed);
        for (int count = 0; count < 5; ++count) stream.bytes[stream.random() % stream.bytes.size()] ^= 0x44;
        const StreamReader::Settings settings{.crc = seed % 3 == 0};
        const auto whole = StreamReader(settings).read(stream.bytes, 0);
        CHECK((StreamReader(settings).read(stream.bytes, seed) == whole));
        CHECK(whole.guards_are_intact);
        refused += whole.error.empty() ? 0 : 1;
    }
    CHECK(refused > 50);
}

TEST_CASE("an MPA frame is taken at its last byte, and not before") {
    using detail::iwarp::MpaFrame;
    const std::string frame = wire::mpa_reply(0x50, 2, from_hex("8002 8003") + "data");
    const std::string stream = frame + "next";
    for (std::size_t size = 0; size <= stream.size(); ++size) {
        detail::Bytes bytes = bytes_of(stream).first(size);
        const auto taken = take_mpa_frame(MpaFrame::Kind::reply, bytes);
        CHECK(taken.has_value() == (size >= frame.size()));
        CHECK(bytes.size() == (taken ? size - frame.size() : size));
        if (taken) CHECK(encode(*taken) == frame);
    }
}
