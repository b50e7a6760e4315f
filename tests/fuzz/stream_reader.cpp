#include "fuzz/stream_reader.hpp"

#include "base/crc32c.hpp"

#include <algorithm>
#include <random>

namespace test {

using namespace uvrdma::detail;
using namespace uvrdma::detail::iwarp;

StreamReader::StreamReader(const Settings& settings)
    : memory_(3 * region_size, std::byte{'.'}), responder_(*this, stags_), sender_(responder_),
      placement_(responder_, sender_), deframer_(placement_) {
    regions_[0] = stags_.register_memory(Bytes(memory_).subspan(region_size, region_size),
                                         {.remote_read = true, .remote_write = true}, Need::essential);
    regions_[1] = stags_.register_memory(Bytes(memory_).first(region_size), {.remote_read = true}, Need::essential);
    deframer_.checks_crc = settings.crc;
    // Stream 0 counts as the holder of keys that were given to nobody, and so may invalidate them.
    placement_.settings = {receive_size, 0, static_cast<ReadySignal>(settings.ready_signal)};
    sender_.settings = {.segment_size = 128, .sink_stag = sink_key};
    responder_.max_own_reads = sinks_.size();
    responder_.max_peers_reads = 4;
    for (auto& sink : sinks_) {
        sink.resize(read_size);
        WorkPtr read = make_work(WorkKind::read);
        read->body = sink;
        responder_.post(std::move(read));
    }
    take_output();
}

StreamReader::Result StreamReader::read(std::string stream, std::uint64_t seed) {
    fill_in_keys(std::as_writable_bytes(std::span(stream)));
    try {
        feed(as_bytes(stream), seed);
        result_.responses = take_output();
    } catch (const Violation& violation) {
        terminate(violation, violation.fault());
    } catch (const Denied& denied) {
        terminate(denied, fault_of(denied));
    } catch (const uvrdma::Error& error) {
        result_.error = error.message();
    }
    std::string all = as_string(memory_);
    result_.writable = all.substr(region_size, region_size);
    result_.guards_are_intact = all.erase(region_size, region_size) == std::string(2 * region_size, '.');
    return result_;
}

void StreamReader::fill_in_keys(MutableBytes stream) const {
    // Offsets are 4 bytes behind their key, everywhere.
    const auto fill_in = [this](std::byte* key, bool has_offset) {
        const auto number = load<std::uint32_t>(key);
        if (number != writable_key && number != readable_key) return;
        const Registration& region = *regions_.at(number - 1);
        store<std::uint32_t>(key, region.rkey);
        if (has_offset) store<std::uint64_t>(key + 4, region.address + load<std::uint64_t>(key + 4) % (1U << 20));
    };
    while (stream.size() >= length_size && stream.size() >= fpdu_size(load<std::uint16_t>(stream.data()))) {
        const std::size_t length = load<std::uint16_t>(stream.data());
        std::byte* segment = stream.data() + length_size;
        if (length >= tagged_header_size) {
            const bool is_tagged = SegmentHeader::size_of(segment) == tagged_header_size;
            fill_in(segment + 2, is_tagged);
            if (!is_tagged && length == untagged_header_size + ReadRequest::encoded_size &&
                SegmentHeader::decode(segment).opcode == Opcode::read_request) {
                fill_in(segment + untagged_header_size + 16, true);
            }
            if (!is_tagged && length == untagged_header_size + AtomicRequest::encoded_size &&
                SegmentHeader::decode(segment).opcode == Opcode::atomic_request) {
                fill_in(segment + untagged_header_size + 8, true);
            }
        }
        const MutableBytes covered = stream.first(fpdu_size(length) - crc_size);
        std::byte* field = covered.data() + covered.size();
        if (load<std::uint32_t>(field) == 0) copy_bytes(field, Crc32c().add(covered).field());
        stream = stream.subspan(fpdu_size(length));
    }
}

void StreamReader::feed(Bytes stream, std::uint64_t seed) {
    if (seed == 0) {
        deframer_.feed(stream);
        return;
    }
    std::minstd_rand random(seed);
    while (!stream.empty()) {
        std::size_t size = std::min<std::size_t>(stream.size(), 1 + random() % (1U << random() % 10));
        if (const MutableBytes target = deframer_.target(); !target.empty() && random() % 2 == 0) {
            size = std::min(size, target.size());
            copy_bytes(target.data(), stream.first(size));
            deframer_.fill(size);
        } else {
            const std::vector<std::byte> piece(stream.begin(), stream.begin() + static_cast<std::ptrdiff_t>(size));
            deframer_.feed(piece); // a copy, so that a sanitizer sees any use after the call
        }
        stream = stream.subspan(size);
    }
}

void StreamReader::terminate(const uvrdma::Error& error, Fault fault) {
    result_.error = error.message();
    sender_.terminate(fault, placement_.headers_to_quote());
    result_.responses = std::to_string(take_output().size()); // it quotes a random key
}

std::string StreamReader::take_output() {
    std::string output;
    std::array<Bytes, 16> parts;
    while (sender_.has_output()) {
        const std::size_t before = output.size();
        for (const Bytes part : std::span(parts).first(sender_.gather(parts))) output += as_string(part);
        sender_.consume(output.size() - before);
    }
    return output;
}

bool StreamReader::on_receive(Bytes bytes, std::size_t placed) {
    result_.messages.push_back(as_string(bytes) + as_string(Bytes(direct_target_).first(placed)));
    return false;
}

MutableBytes StreamReader::direct_target(Bytes start, std::size_t size) {
    direct_target_ = std::vector<std::byte>(size % 2 == 0 ? size - start.size() / 2 : 0);
    return direct_target_;
}

void StreamReader::on_complete(WorkPtr work) {
    result_.reads.push_back(as_string(work->body));
}

} // namespace test
