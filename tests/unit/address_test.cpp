#include "net/address.hpp"
#include "support/rig.hpp"

using namespace test;
using detail::Address;
using detail::parse_address;

TEST_CASE("addresses as people type them") {
    struct Case {
        std::string text;
        std::string host;
        std::uint16_t port;
    };
    for (const Case& entry : std::initializer_list<Case>{{"storage-1:7471", "storage-1", 7471},
                                                         {"STORAGE-1.Example.:7471", "STORAGE-1.Example.", 7471},
                                                         {":7471", "", 7471},
                                                         {"*:0", "", 0},
                                                         {"  192.0.2.1 : 65535\r\n", "192.0.2.1", 65535},
                                                         {"[::1]:7471", "::1", 7471},
                                                         {"[ FD00::A ] : 1", "FD00::A", 1},
                                                         {"[fe80::1%lo]:7471", "fe80::1%lo", 7471}}) {
        CAPTURE(entry.text);
        CHECK(parse_address(entry.text).host == entry.host);
        CHECK(parse_address(entry.text).port == entry.port);
    }
}

TEST_CASE("a bad address gets a message that names the cause") {
    for (const auto& entry :
         std::initializer_list<std::pair<std::string, std::string>>{{"", "empty"},
                                                                    {"host", "port is missing"},
                                                                    {"7471", "port is missing"},
                                                                    {"host:", "port is missing"},
                                                                    {"[::1]", "port is missing"},
                                                                    {"host:http", "not a number"},
                                                                    {"host:-1", "not a number"},
                                                                    {"host:65536", "0 to 65535"},
                                                                    {"::1:7471", "brackets"},
                                                                    {"fe80::1%lo:7471", "brackets"},
                                                                    {"[::1:7471", "closing bracket"},
                                                                    {"[192.0.2.1]:7471", "not an IPv6 address"},
                                                                    {"[fe80::1%nowhere0]:7471", "interface"},
                                                                    {"10.1:7471", "not an IPv4 address"},
                                                                    {"256.0.0.1:7471", "not an IPv4 address"},
                                                                    {"two words:7471", "not a host name"},
                                                                    {std::string("a\0b:1", 5), "not a host name"},
                                                                    {"rdma://host:7471", "URL"},
                                                                    {std::string(300, 'a') + ":1", "too long"}}) {
        CAPTURE(entry.first);
        check_error(thrown_by([&] { parse_address(entry.first); }), std::errc::invalid_argument, {entry.second});
    }
}

TEST_CASE("an address prints as it is parsed") {
    CHECK(Address::numeric("192.0.2.1", 7)->to_string() == "192.0.2.1:7");
    CHECK(Address::numeric("FD00:0::1", 7)->to_string() == "[fd00::1]:7");
    CHECK(Address::numeric("fe80::1%lo", 7)->to_string() == "[fe80::1%1]:7");
    CHECK(Address::parse_source("::1").to_string() == "[::1]:0");
    CHECK(Address::parse_source("127.0.0.1:9").to_string() == "127.0.0.1:9");
}

TEST_CASE("a socket calls itself only at its own port, on its own address or the wildcard") {
    const auto at = [](const char* host, std::uint16_t port) { return *Address::numeric(host, port); };
    CHECK(calls_itself(at("192.0.2.1", 7), at("192.0.2.1", 7)));
    CHECK(calls_itself(at("127.0.0.1", 7), at("0.0.0.0", 7)));
    CHECK(calls_itself(at("fe80::1%lo", 7), at("fe80::1", 7)));
    CHECK_FALSE(calls_itself(at("192.0.2.1", 7), at("192.0.2.1", 8)));
    CHECK_FALSE(calls_itself(at("127.0.0.1", 7), at("127.0.0.2", 7)));
}
