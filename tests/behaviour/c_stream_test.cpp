#include "support/c_rig.hpp"

using namespace test;

namespace {

/// A stream in C, whose peer is a Stream in C++.
struct CStreamRig : CRig {
    static CStreamRig& of(const uvrdma_stream_t* stream) { return *static_cast<CStreamRig*>(stream->data); }

    void open() {
        peer = Stream(be_called());
        peer.read_start([this](const Error& error, Buffer piece) {
            peers_bytes += piece.text();
            peers_end = error;
        });
        stream.data = this;
        REQUIRE(uvrdma_stream_init(&stream, log.endpoint) == 0);
    }

    int read_start() {
        const auto lend = [](uvrdma_stream_t* from, std::size_t, uv_buf_t* buf) { *buf = buf_of(of(from).room); };
        return uvrdma_stream_read_start(&stream, lend, on_read);
    }

    static void on_read(uvrdma_stream_t* from, ssize_t size, const uv_buf_t* buf) {
        CStreamRig& rig = of(from);
        CHECK(size != 0);
        if (size < 0) {
            rig.reader.statuses.push_back(static_cast<int>(size));
            return;
        }
        rig.bytes.append(buf->base, static_cast<std::size_t>(size));
        if (rig.after_read) rig.after_read();
    }

    template <class CRequest> static void on_finished(CRequest* request, int status) {
        CHECK(request->data == &of(request->handle).log);
        Log::on_done(status, request->data);
    }

    static void on_closed(uvrdma_stream_t* closed) { of(closed).reader.statuses.push_back(0); }

    uvrdma_stream_t stream{};
    std::string room = std::string(1000, '\0');
    std::string bytes;
    std::function<void()> after_read;
    Log reader;
    Stream peer;
    std::string peers_bytes;
    Error peers_end;
};

} // namespace

TEST_CASE_FIXTURE(CStreamRig, "C: a stream writes, shuts down, and reads on to its end") {
    open();
    std::string head = "head";
    std::string body = pattern(600 * KiB);
    const std::array bufs{buf_of(head), buf_of(body)};
    std::array<uvrdma_stream_write_t, 3> writes{{{&log, nullptr}, {&log, nullptr}, {&log, nullptr}}};
    uvrdma_stream_shutdown_t shutdown{&log, nullptr};
    CHECK(uvrdma_stream_write(writes.data(), &stream, bufs.data(), 2, on_finished) == 0);
    CHECK(uvrdma_stream_write(&writes[1], &stream, &bufs[1], 1, on_finished) == 0);
    CHECK(uvrdma_stream_write(nullptr, &stream, bufs.data(), 1, nullptr) == 0);
    head[0] = 'X';
    CHECK(uvrdma_stream_shutdown(&shutdown, &stream, on_finished) == 0);
    CHECK(next() + next() + next() == 0);
    CHECK(uvrdma_stream_write(&writes[2], &stream, bufs.data(), 1, on_finished) == 0);
    CHECK(next() == UV_EPIPE);
    run_until([&] { return peers_end == Errc::end_of_stream; });
    CHECK((peers_bytes == "head" + body + body + "head"));

    peer.write(body);
    peer.shutdown();
    CHECK(read_start() == 0);
    CHECK(next(reader) == UV_EOF);
    CHECK((bytes == body));
    CHECK(read_start() == UV_ENOTCONN);
    uvrdma_stream_close(&stream, on_closed);
    CHECK(next(reader) == 0);
    check_refused(uvrdma_stream_read_stop(&stream), "stream is closed", UV_ENOTCONN);
}

TEST_CASE_FIXTURE(CStreamRig, "C: a stream that stops within a piece loses nothing, though its peer has closed") {
    open();
    room.resize(4);
    after_read = [&] { uvrdma_stream_read_stop(&stream); };
    uvrdma_on_close(stream.endpoint, Log::on_done, &log);
    peer.write("0123456789");
    peer.close();
    for (const std::string_view so_far : {"0123", "01234567", "0123456789"}) {
        CHECK(log.statuses.empty());
        CHECK(read_start() == 0);
        CHECK(bytes.size() < so_far.size()); // callbacks come only from the loop
        run_until([&] { return bytes.size() >= so_far.size(); });
        run_for(30ms);
        CHECK(bytes == so_far);
    }
    CHECK(next() == 0);
    CHECK(read_start() == 0);
    CHECK(next(reader) == UV_EOF);
}

TEST_CASE_FIXTURE(CStreamRig, "C: a stream's reader may stop and start again in each of its calls") {
    open();
    after_read = [&] {
        uvrdma_stream_read_stop(&stream);
        read_start();
    };
    const std::string data = pattern(700 * KiB);
    peer.write(data);
    peer.close();
    read_start();
    CHECK(next(reader) == UV_EOF);
    CHECK((bytes == data));
}

TEST_CASE_FIXTURE(CStreamRig, "C: a stream keeps the bytes that it is lent no memory for") {
    open();
    room.clear();
    peer.write("kept");
    read_start();
    CHECK(next(reader) == UV_ENOBUFS);
    room.resize(10);
    read_start();
    run_until([&] { return bytes == "kept"; });
    CHECK(reader.statuses.empty());
}

TEST_CASE_FIXTURE(CStreamRig, "C: a stream's reader hears no more after a close within a piece") {
    open();
    room.resize(4);
    after_read = [&] {
        uvrdma_stream_write(nullptr, &stream, std::array{buf_of(bytes)}.data(), 1, nullptr);
        uvrdma_stream_close(&stream, on_closed);
    };
    peer.write("0123456789");
    read_start();
    CHECK(next(reader) == 0);
    CHECK(bytes == "0123");
    run_until([&] { return peers_end == Errc::end_of_stream; });
    CHECK(peers_bytes == "0123");
}

TEST_CASE_FIXTURE(CStreamRig, "C: a stream that has stopped within a piece can be closed or aborted") {
    open();
    room.resize(4);
    after_read = [&] { uvrdma_stream_read_stop(&stream); };
    uvrdma_on_close(stream.endpoint, Log::on_done, &log);
    peer.write("0123456789");
    read_start();
    run_until([&] { return !bytes.empty(); });
    SUBCASE("by an abort") {
        uvrdma_abort(stream.endpoint);
        CHECK(next() == UV_ECONNABORTED);
    }
    SUBCASE("while its rest is on the way") {
        read_start();
    }
    SUBCASE("after its peer") {
        peer.close();
        run_until([&] { return uvrdma_is_open(stream.endpoint) == 0; });
        run_for(20ms);
    }
    uvrdma_stream_close(&stream, on_closed);
    CHECK(next(reader) == 0);
    CHECK(bytes == "0123");
}

TEST_CASE_FIXTURE(CStreamRig, "C: a stream's reader hears what ends it") {
    open();
    read_start();
    SUBCASE("the peer aborts") {
        peer.abort();
        const int status = next(reader);
        CHECK((status < 0 && status != UV_EOF));
    }
    SUBCASE("this side aborts") {
        uvrdma_abort(stream.endpoint);
        CHECK(next(reader) == UV_ECONNABORTED);
    }
    SUBCASE("the session closes") {
        close_session();
        CHECK(next(reader) == UV_EOF);
    }
}

TEST_CASE_FIXTURE(CStreamRig, "C: a failure that a stream's reader has heard of is not logged at the close") {
    open();
    Log lines;
    const auto keep = [](const char* line, void* user) { Log::of(user).text += line; };
    REQUIRE(uvrdma_session_on_log(session, keep, &lines) == 0);
    read_start();
    uvrdma_abort(stream.endpoint);
    CHECK(next(reader) == UV_ECONNABORTED);
    uvrdma_stream_close(&stream, on_closed);
    CHECK(next(reader) == 0);
    close_session();
    CHECK_MESSAGE(!contains(lines.text, "aborted"), lines.text);
}

TEST_CASE_FIXTURE(CStreamRig, "C: a session may be destroyed within a stream's piece") {
    open();
    room.resize(4);
    after_read = [&] { uvrdma_session_destroy(std::exchange(session, nullptr)); };
    peer.write("0123456789");
    read_start();
    run_until([&] { return static_cast<bool>(peers_end); });
    CHECK(bytes == "0123");
    CHECK(reader.statuses.empty());
}

TEST_CASE_FIXTURE(CStreamRig, "C: a stream owns its endpoint's messages") {
    open();
    uvrdma_stream_t second{};
    check_refused(uvrdma_send(stream.endpoint, "x", 1, nullptr, nullptr), "belong to its stream");
    check_refused(uvrdma_recv_start(stream.endpoint, Log::on_message, &log), "belong to its stream");
    check_refused(uvrdma_calls_init(stream.endpoint, nullptr), "belong to its stream");
    check_refused(uvrdma_stream_init(&second, stream.endpoint), "belong to its stream");
    check_refused(uvrdma_stream_read_stop(&second), "never initialized", UV_ENOTCONN);
    check_refused(uvrdma_stream_shutdown(nullptr, &stream, on_finished), "request is NULL");
}

TEST_CASE_FIXTURE(CStreamRig, "C: the plain protocol carries neither a stream nor calls") {
    drop_all_secrets();
    c_client_options.plain = 1;
    server_options.protocol = Protocol::plain;
    uvrdma_connect(session, listen().address().c_str(), &c_client_options, Log::on_endpoint, &log);
    REQUIRE(next() == 0);
    CHECK(uvrdma_is_plain(log.endpoint));
    check_refused(uvrdma_stream_init(&stream, log.endpoint), "framed protocol", UV_ENOTSUP);
    check_refused(uvrdma_calls_init(log.endpoint, nullptr), "framed protocol", UV_ENOTSUP);
    CHECK(uvrdma_send(log.endpoint, "still usable", 12, Log::on_done, &log) == 0);
    CHECK(next() == 0);
}

TEST_CASE_FIXTURE(CStreamRig,
                  "C: a stream that has stopped within a piece gets all of it before it hears of a failure") {
    open();
    Log ended;
    REQUIRE(uvrdma_on_close(log.endpoint, Log::on_done, &ended) == 0);
    after_read = [this] { uvrdma_stream_read_stop(&stream); };
    REQUIRE(read_start() == 0);
    peer.write(pattern(2500));
    run_until([&] { return !bytes.empty(); });
    peer.abort();
    run_until([&] { return uvrdma_is_open(log.endpoint) == 0; });
    run_for(20ms);
    CHECK(ended.statuses.empty());

    after_read = {};
    REQUIRE(read_start() == 0);
    CHECK(next(ended) < 0);
    CHECK((bytes == pattern(2500)));
}
