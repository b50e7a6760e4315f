// A link in shared memory, whose peer writes whatever the input says into both rings, between the owner's own calls.

#include "fuzz/fuzz.hpp"
#include "fuzz/inert_link.hpp"
#include "transport/shm/shm_link.hpp"

#include <algorithm>

using namespace uvrdma;
using namespace uvrdma::detail;
using namespace uvrdma::detail::shm;
using namespace test;

namespace {

/// Stands for the TCP link, from which the link takes its keys.
struct FirstLink final : InertLink {
    Domain& domain() override { return keys; }

    KeyTable keys;
};

/// Each piece of memory that it gives is a heap block of its own, so that the sanitizer sees any overrun.
struct Owner final : LinkEvents {
    bool on_receive(Bytes bytes, std::size_t placed) override {
        expect(!has_ended, "nothing follows the end");
        expect(!is_in_rings(bytes), "the owner never sees the rings");
        expect(placed == target.size() && bytes.size() + placed <= UINT16_MAX, "a frame is whole, and not too long");
        last_frame.assign(bytes.begin(), bytes.end());
        target = {};
        return bytes.size() % 2 == 0;
    }
    MutableBytes direct_target(Bytes start, std::size_t size) override {
        expect(!is_in_rings(start), "the owner never sees the rings");
        if (start.front() != std::byte{0}) target = std::vector<std::byte>(size - 12);
        return target;
    }
    void on_complete(WorkPtr /*work*/) override { expect(!has_ended, "nothing follows the end"); }
    void on_end(const Error& /*error*/) override {
        expect(!has_ended, "a link ends once");
        has_ended = true;
    }

    bool is_in_rings(Bytes bytes) const { return bytes.data() >= rings && bytes.data() < rings + file_size; }

    const std::byte* rings = nullptr;
    std::vector<std::byte> target;
    std::vector<std::byte> last_frame;
    bool has_ended = false;
};

class Game {
public:
    Game(Loop& loop, Bytes input) : input_(input) {
        static const std::string id = "fuzz " + std::to_string(uv_os_getpid());
        static LocalSocket listener = LocalSocket::listen(as_bytes(id));
        peers_socket_ = LocalSocket::connect(as_bytes(id));
        const Descriptor file = make_sealed_file();
        peers_view_ = std::make_unique<Mapping>(file);
        expect(try_open(peers_view_->clients_ring()) && try_open(peers_view_->servers_ring()), "the peer reaches all");
        LinkResources resources(budget_);
        resources.lease.resize(resting_size);
        resources.socket = *listener.accept();
        resources.memory = std::make_unique<Mapping>(file);
        owner_.rings = resources.memory->clients_ring().at(0);
        regions_[0] =
            first_link_.keys.register_memory(writable_, {.remote_read = true, .remote_write = true}, Need::essential);
        regions_[1] = first_link_.keys.register_memory(read_only_, {.remote_read = true}, Need::essential);
        link_ = ShmLink::make({loop, first_link_, owner_, false}, std::move(resources));
    }

    void play() {
        while (!input_.empty() && !owner_.has_ended) take_turn();
        peers_socket_ = LocalSocket();
        for (int turns = 0; !owner_.has_ended; ++turns) {
            expect(turns < 1000, "the link ends once its peer has gone");
            uv_run(uv_default_loop(), UV_RUN_NOWAIT);
        }
        link_.reset();
        expect(budget_.used() == 0, "the budget is whole again");
        expect(std::ranges::count(read_only_, std::byte{0}) == std::ssize(read_only_), "read-only memory is unchanged");
    }

private:
    /// Small numbers come often, and any up to 2^23 can.
    std::size_t take_size() {
        const std::size_t digits = take_byte(input_);
        const unsigned shift = take_byte(input_);
        return shift < 128 ? digits : digits << shift % 16;
    }

    void take_turn() {
        switch (take_byte(input_) % 10) {
        case 0: write_anywhere(); break;
        case 1: post_work(); break;
        case 2: send_alone(); break;
        case 3: move_reader(); break;
        case 4: regions_[take_byte(input_) % 2].reset(); break;
        case 5:
            peers_socket_.ring_bell();
            uv_run(uv_default_loop(), UV_RUN_NOWAIT);
            break;
        default: write_record();
        }
    }

    void write_anywhere() {
        const std::size_t offset = (take_byte(input_) * mebibyte + take_size() + take_byte(input_)) % file_size;
        *peers_view_->clients_ring().at(offset) = static_cast<std::byte>(take_byte(input_));
    }

    void move_reader() {
        peers_view_->servers_ring().read_position() = position_of(take_byte(input_) % 4, take_size());
    }

    /// The record is in the right place, and most often has a request's size, a real key and an address near it.
    void write_record() {
        const Ring ring = peers_view_->clients_ring();
        RecordHeader header{static_cast<RecordType>(take_byte(input_) % 16), take_size(),
                            static_cast<std::uint32_t>(take_size())};
        Request request{take_size(), take_size(), take_size()};
        const unsigned choices = take_byte(input_);
        const bool is_request = header.type >= RecordType::read && header.type <= RecordType::compare_swap;
        if (is_request && choices < 224) header.size = sizeof request;
        if (const RegistrationPtr& region = regions_[choices % 2]; region && choices % 8 < 6) {
            header.argument = region->rkey;
            request.address += region->address;
        }
        std::memcpy(ring.at(offset_ + header_size), &request, sizeof request);
        ring.header_at(offset_) = header.encode(lap_);
        offset_ += space_for(header.size);
        if (header.type != RecordType::wrap && offset_ < ring_size) return;
        ++lap_;
        offset_ = first_offset;
    }

    void post_work() {
        const auto kind = static_cast<WorkKind>(take_byte(input_) % 4);
        if (memory_of_works_.size() == 64) return;
        WorkPtr work = make_work(kind, sizeof(AtomicOperands));
        new (work->head_data()) AtomicOperands;
        if (kind == WorkKind::send) work->head_size = 12;
        work->body = memory_of_works_.emplace_back(kind == WorkKind::atomic ? 8 : take_size() % (60 * kibibyte));
        link_->post(std::move(work));
        link_->push();
    }

    void send_alone() {
        const std::size_t size = take_size();
        std::byte* room = link_->room_to_send(size);
        if (!room) return;
        expect(room > owner_.rings + ring_size && room + size < owner_.rings + file_size,
               "a side writes to its own ring");
        link_->send_at_once(size);
    }

    Bytes input_;
    Budget budget_{160 * kibibyte}; ///< A ring can grow to 32 KiB.
    Owner owner_;
    FirstLink first_link_;
    std::vector<std::byte> writable_ = std::vector<std::byte>(20'000);
    std::vector<std::byte> read_only_ = std::vector<std::byte>(200);
    std::array<RegistrationPtr, 2> regions_;
    std::list<std::vector<std::byte>> memory_of_works_;
    LocalSocket peers_socket_;
    std::unique_ptr<Mapping> peers_view_;
    std::uint64_t lap_ = 0;
    std::size_t offset_ = first_offset;
    LinkPtr link_;
};

} // namespace

void test::fuzz(Bytes input) {
    const auto loop = std::make_shared<Loop>(uv_default_loop(), std::chrono::microseconds(0));
    {
        Anchor holds_loop(*loop); // as the link's connection would
        holds_loop.set_referenced(true);
        Game(*loop, input).play();
    }
    loop->reviews().close();
    loop->stop();
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
