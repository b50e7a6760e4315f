#pragma once

// What the statements in slips.py may use. They are compiled, and never linked.

#include <uvrdma/coro_calls.hpp>

#include <iostream>
#include <list>

struct Point {
    float x;
    float y;
};

struct Record {
    char digest[4];
};

extern uvrdma::Session session;
extern uvrdma::Endpoint peer;
extern uvrdma::Stream stream;
extern uvrdma::Group group;
extern uvrdma::Calls calls;
extern uvrdma::Call call;
extern uvrdma::Request request;
extern uvrdma::KeySource source;
extern uvrdma::Region region;
extern uvrdma::RemoteKey key;
extern uvrdma::Buffer buffer;
extern uvrdma::coro::Endpoint awaited_peer;
extern uvrdma::coro::Calls awaited_calls;

extern std::size_t size;
extern std::string text;
extern char* characters;
extern const char* c_string;
extern void* untyped;
extern Point point;
extern const Record record;
extern std::vector<float> floats;
extern std::vector<Point> points;
extern std::vector<std::string> texts;
extern std::vector<std::string_view> views;
extern std::vector<const char*> pointers;
extern std::vector<uvrdma::Segment> segments;

const char table[] = {1, 2, 0};
const char8_t utf8_table[] = {1, 2, 0};
constexpr char greeting[] = "hello";

void done(const uvrdma::Error&);
void got(const uvrdma::Error&, uvrdma::Buffer);
