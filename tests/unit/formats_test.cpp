// The bytes here are released formats: a later version must read every one of them.

#include "protocol/frame.hpp"
#include "protocol/hello.hpp"
#include "support/rig.hpp"

using namespace test;
using namespace uvrdma::detail::protocol;
using detail::as_string;

namespace {

const std::string key_version_1 = from_hex("726b 01 02 a1a2a3a4 0102030405060708 0000000100000000");
const std::string hello_version_1 = from_hex("75767264 01 18 02 00 0001 0004 1000 0020 0000000004000000 6869");
const Hello its_hello{.lacks_device = true,
                      .receives = 4,
                      .frame_size = 4096,
                      .window = 32 * KiB,
                      .max_message_size = 64 * MiB,
                      .data = "hi"};

std::string with_byte(std::string bytes, std::size_t index, int value) {
    bytes.at(index) = static_cast<char>(value);
    return bytes;
}

} // namespace

TEST_CASE("a remote key has a fixed form") {
    const RemoteKey key(0x0102030405060708, 0xa1a2a3a4, 4 * GiB, Access::write);
    CHECK(to_hex(as_string(key.to_bytes())) == to_hex(key_version_1));
    CHECK((RemoteKey::from_bytes(bytes_of(key_version_1)) == key));
}

TEST_CASE("what is not a remote key is refused with the cause") {
    const auto check_refused = [](const std::string& bytes, const std::string& cause) {
        check_error(thrown_by([&] { RemoteKey::from_bytes(bytes_of(bytes)); }), std::errc::invalid_argument, {cause});
    };
    check_refused("", "0 bytes");
    check_refused(key_version_1 + "x", "25 bytes");
    check_refused(with_byte(key_version_1, 0, 'x'), "begin");
    check_refused(with_byte(key_version_1, 2, 2), "version is 2");
    check_refused(with_byte(key_version_1, 3, 0), "neither");
}

TEST_CASE("a slice stays within its key") {
    const RemoteKey key(1000, 7, 100, Access::read);
    CHECK((key.slice(40, 60) == RemoteKey(1040, 7, 60, Access::read)));
    CHECK(key.slice(100, 0).size() == 0);
    check_error(thrown_by([&] { key.slice(40, 61); }), std::errc::result_out_of_range);
    check_error(thrown_by([&] { key.slice(1, UINT64_MAX); }), std::errc::result_out_of_range);
}

TEST_CASE("a hello has a fixed form") {
    CHECK(to_hex(encode(its_hello)) == to_hex(hello_version_1));
    CHECK((decode_hello(bytes_of(hello_version_1)) == its_hello));
}

TEST_CASE("a hello's feature bits say that atomics are lacking, and that software may serve") {
    Hello hello = its_hello;
    hello.lacks_atomics = true;
    CHECK(to_hex(encode(hello)) == to_hex(with_byte(hello_version_1, 9, 1 | 2)));
    hello.suggests_fallback = true;
    CHECK((decode_hello(bytes_of(with_byte(hello_version_1, 9, 1 | 2 | 4))) == hello));
}

TEST_CASE("a later version's hello is understood: unknown bits, a longer header and padding are ignored") {
    const std::string later = from_hex("75767264 07 1c 02 00 f001 0004 1000 0020 0000000004000000 aabbccdd 6869 0000");
    CHECK((decode_hello(bytes_of(later)) == its_hello));
}

TEST_CASE("a hello that is cut short or cannot work is none") {
    for (std::size_t size = 0; size < hello_version_1.size(); ++size) {
        CHECK(!decode_hello(bytes_of(hello_version_1).first(size)));
    }
    for (const std::size_t zeroed : {0U, 4U, 5U, 11U, 12U, 15U}) {
        CHECK(!decode_hello(bytes_of(with_byte(hello_version_1, zeroed, 0))));
    }
}

TEST_CASE("a frame and its records have a fixed form") {
    std::array<std::byte, frame_header_size + record_header_size + offer_size> frame{};
    FrameHeader{FrameHeader::wants_window, 3, 0x8000}.encode(frame.data());
    RecordHeader{RecordType::offer, offer_size}.encode(frame.data() + 8);
    Offer{0x1122334455667788, 9, 65536}.encode(frame.data() + 12);
    CHECK(as_string(frame) == from_hex("0004 0003 00008000 04 000010 1122334455667788 00000009 00010000"));

    detail::Bytes records = detail::Bytes(frame).subspan(frame_header_size);
    detail::Bytes cut = records.first(records.size() - 1);
    CHECK(!take_record(cut));
    CHECK(Offer::decode(take_record(records)->body.data()).size == 65536);
    CHECK(records.empty());
}
