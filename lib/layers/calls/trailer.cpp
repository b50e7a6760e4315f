#include "layers/calls/trailer.hpp"

#include <algorithm>
#include <cerrno>
#include <climits>
#include <utility>

namespace uvrdma::detail {
namespace {

struct Cause {
    int here;
    std::uint32_t on_wire;
};

// Every value of std::errc, with its number on Linux for x86 and Arm.
constexpr auto causes =
    std::to_array<Cause>({{EPERM, 1},         {ENOENT, 2},         {ESRCH, 3},          {EINTR, 4},
                          {EIO, 5},           {ENXIO, 6},          {E2BIG, 7},          {ENOEXEC, 8},
                          {EBADF, 9},         {ECHILD, 10},        {EAGAIN, 11},        {ENOMEM, 12},
                          {EACCES, 13},       {EFAULT, 14},        {EBUSY, 16},         {EEXIST, 17},
                          {EXDEV, 18},        {ENODEV, 19},        {ENOTDIR, 20},       {EISDIR, 21},
                          {EINVAL, 22},       {ENFILE, 23},        {EMFILE, 24},        {ENOTTY, 25},
                          {ETXTBSY, 26},      {EFBIG, 27},         {ENOSPC, 28},        {ESPIPE, 29},
                          {EROFS, 30},        {EMLINK, 31},        {EPIPE, 32},         {EDOM, 33},
                          {ERANGE, 34},       {EDEADLK, 35},       {ENAMETOOLONG, 36},  {ENOLCK, 37},
                          {ENOSYS, 38},       {ENOTEMPTY, 39},     {ELOOP, 40},         {ENOMSG, 42},
                          {EIDRM, 43},        {ENOSTR, 60},        {ENODATA, 61},       {ETIME, 62},
                          {ENOSR, 63},        {ENOLINK, 67},       {EPROTO, 71},        {EBADMSG, 74},
                          {EOVERFLOW, 75},    {EILSEQ, 84},        {ENOTSOCK, 88},      {EDESTADDRREQ, 89},
                          {EMSGSIZE, 90},     {EPROTOTYPE, 91},    {ENOPROTOOPT, 92},   {EPROTONOSUPPORT, 93},
                          {ENOTSUP, 95},      {EAFNOSUPPORT, 97},  {EADDRINUSE, 98},    {EADDRNOTAVAIL, 99},
                          {ENETDOWN, 100},    {ENETUNREACH, 101},  {ENETRESET, 102},    {ECONNABORTED, 103},
                          {ECONNRESET, 104},  {ENOBUFS, 105},      {EISCONN, 106},      {ENOTCONN, 107},
                          {ETIMEDOUT, 110},   {ECONNREFUSED, 111}, {EHOSTUNREACH, 113}, {EALREADY, 114},
                          {EINPROGRESS, 115}, {ECANCELED, 125},    {EOWNERDEAD, 130},   {ENOTRECOVERABLE, 131},
                          {EWOULDBLOCK, 11},  {EOPNOTSUPP, 95}});

// Then the table is not needed, and other values pass too.
constexpr bool has_numbers_of_wire =
    std::ranges::all_of(causes, [](const Cause& cause) { return std::cmp_equal(cause.here, cause.on_wire); });

} // namespace

std::uint32_t cause_to_wire(std::errc cause) {
    const auto number = static_cast<int>(cause);
    if (has_numbers_of_wire && number > 0) return static_cast<std::uint32_t>(number);
    const auto* found = std::ranges::find(causes, number, &Cause::here);
    if (found == causes.end()) found = std::ranges::find(causes, EIO, &Cause::here);
    return found->on_wire;
}

std::errc cause_from_wire(std::uint32_t number) {
    if (has_numbers_of_wire && number > 0 && number <= INT_MAX) return static_cast<std::errc>(number);
    const auto* found = std::ranges::find(causes, number, &Cause::on_wire);
    return found == causes.end() ? std::errc::io_error : static_cast<std::errc>(found->here);
}

} // namespace uvrdma::detail
