#include "simulation/moves/remote_memory.hpp"

namespace test {

namespace {

using Kind = Operations::Kind;

// What an atomic's operands and result may take.
constexpr std::size_t atomic_size = 64;

/// Turns `done` into a callback that also gets a result, and puts that in `place`.
template <class Result> Callback<void(const Error&, Result)> storing(std::shared_ptr<Result> place, Completion done) {
    return [place = std::move(place), done = std::move(done)](const Error& error, Result result) mutable {
        *place = std::move(result);
        done(error);
    };
}

} // namespace

RemoteKey RemoteMemory::key_to(std::size_t offset, std::size_t size) const {
    return side_.peer->key.value_or(RemoteKey()).slice(offset, size);
}

RemoteKey RemoteMemory::key_to_word(std::size_t index) const {
    return key_to(index * MemoryModel::word_size, MemoryModel::word_size);
}

void RemoteMemory::write() {
    if (!has_key()) return;
    const MemoryModel::Write write = model().plan_write(side_.stage.draw_size());
    const std::size_t way = side_.stage.dice.below(5);
    if (way == 0) {
        write_many(write);
    } else if (way == 1 && !side_.has_sent_last_message) {
        write_parts(write, side_.stage.draw_size());
    } else {
        write_parts(write, std::nullopt);
    }
}

void RemoteMemory::write_parts(const MemoryModel::Write& write, std::optional<std::size_t> notice_size) {
    const RemoteKey target = key_to(write.offset, write.size);
    const std::string notice = pattern(notice_size.value_or(0), side_.messages.size());
    const auto call = [&](Parts data, Completion done) {
        if (notice_size) {
            side_.endpoint.write_and_notify(target, std::move(data), notice, std::move(done));
        } else {
            side_.endpoint.write(target, std::move(data), std::move(done));
        }
    };
    const Operations::Plan plan{.kind = Kind::write, .notice_size = notice_size};
    if (!operations_.hand_over(plan, pattern(write.size, write.seed), call)) return;
    model().add(write);
    if (notice_size) side_.note_message(*notice_size);
}

void RemoteMemory::write_many(const MemoryModel::Write& write) {
    const RemoteKey target = key_to(write.offset, write.size);
    const auto loan = std::make_shared<std::string>(pattern(write.size, write.seed));
    std::vector<Segment> segments = cut_into_segments(side_.stage, write.size);
    std::ranges::reverse(segments);
    const auto spoil = [loan](const Error& /*error*/) {
        loan->assign(loan->size(), '?');
        return false;
    };
    const auto call = [&](Completion done) {
        side_.endpoint.write_many(target, borrow(*loan), segments, std::move(done));
    };
    if (operations_.start({.kind = Kind::write, .held = {0, list_size(segments.size())}, .then = spoil}, call)) {
        model().add(write);
    }
}

void RemoteMemory::read() {
    if (model().writes().empty()) return;
    const MemoryModel::Write write = model().writes()[side_.stage.dice.below(model().writes().size())];
    const RemoteKey source = key_to(write.offset, write.size);
    const auto result = std::make_shared<Buffer>();
    const auto check = [result, write](const Error& error) {
        require(error || (result->size() == write.size && is_pattern(*result, write.seed)), "a read sees the write");
        return false;
    };
    if (side_.stage.dice.one_in(2)) {
        operations_.start({.kind = Kind::read, .held = {write.size, write.size}, .then = check},
                          [&](Completion done) { side_.endpoint.read(source, storing(result, std::move(done))); });
        return;
    }
    *result = side_.session.allocate(write.size);
    std::vector<Segment> segments = cut_into_segments(side_.stage, write.size);
    std::ranges::reverse(segments);
    if (segments.size() == 1) {
        operations_.start({.kind = Kind::read, .then = check},
                          [&](Completion done) { side_.endpoint.read(source, borrow(*result), std::move(done)); });
        return;
    }
    operations_.start(
        {.kind = Kind::read, .held = {0, list_size(segments.size())}, .then = check},
        [&](Completion done) { side_.endpoint.read_many(source, borrow(*result), segments, std::move(done)); });
}

void RemoteMemory::use_word() {
    if (!has_key()) return;
    const std::size_t index = side_.stage.dice.below(MemoryModel::word_count);
    const std::size_t way = side_.stage.dice.below(3);
    const auto nothing = [](const Error& /*error*/) { return false; };
    if (way == 0 && model().word(index).open_atomics == 0) {
        write_word(index, nothing);
    } else if (way == 1) {
        read_word(index, nothing);
    } else {
        change_word(index, nothing);
    }
}

void RemoteMemory::write_word(std::size_t index, Then then) {
    const std::uint64_t value = side_.stage.dice.size(24);
    const auto call = [&](Completion done) {
        side_.endpoint.write(key_to_word(index), std::span(&value, 1), std::move(done));
    };
    if (operations_.start({.kind = Kind::write, .held = {sizeof value, sizeof value}, .then = std::move(then)}, call)) {
        model().word(index).value = value;
    }
}

void RemoteMemory::read_word(std::size_t index, Then then) {
    const auto result = std::make_shared<std::uint64_t>();
    const auto check = [result, expected = model().word(index).value, then = std::move(then)](const Error& error) {
        require(error || *result == expected, "a read sees all earlier writes and atomics, and no later one");
        return then(error);
    };
    operations_.start({.kind = Kind::read, .then = check}, [&](Completion done) {
        side_.endpoint.read(key_to_word(index), borrow(std::span(result.get(), 1)), std::move(done));
    });
}

void RemoteMemory::change_word(std::size_t index, Then then) {
    MemoryModel::Word& word = model().word(index);
    const std::uint64_t operand = side_.stage.dice.size(24);
    const bool adds = side_.stage.dice.one_in(2);
    const std::uint64_t guess = word.value + side_.stage.dice.below(2);
    const auto result = std::make_shared<std::uint64_t>();
    const auto is_admitted = std::make_shared<bool>();
    const auto check = [result, is_admitted, &word, old = word.value, then = std::move(then)](const Error& error) {
        if (*is_admitted) --word.open_atomics;
        require(error || *result == old, "an atomic sees all earlier writes and atomics");
        return then(error);
    };
    const auto call = [&](Completion done) {
        if (adds) {
            side_.endpoint.fetch_add(key_to_word(index), operand, storing(result, std::move(done)));
        } else {
            side_.endpoint.compare_swap(key_to_word(index), guess, operand, storing(result, std::move(done)));
        }
    };
    *is_admitted = operations_.start({.kind = Kind::atomic, .held = {0, atomic_size}, .then = check}, call);
    if (!*is_admitted) return;
    ++word.open_atomics;
    if (adds) {
        word.value += operand;
    } else if (guess == word.value) {
        word.value = operand;
    }
}

void RemoteMemory::use_words_steadily(std::size_t count) {
    if (count == 0 || !has_key()) return;
    const auto go_on = [this, count](const Error& error) {
        if (!error) use_words_steadily(count - 1);
        return true;
    };
    if (side_.stage.dice.one_in(2)) {
        read_word(0, go_on);
    } else {
        change_word(0, go_on);
    }
}

void RemoteMemory::write_and_flush_steadily(std::size_t count) {
    if (count == 0 || !has_key()) return;
    if (model().word(1).open_atomics == 0) write_word(1, [](const Error& /*error*/) { return true; });
    operations_.flush([this, count](const Error& error) {
        if (!error) write_and_flush_steadily(count - 1);
        return true;
    });
}

void RemoteMemory::read_out_of_range_steadily(std::size_t count) {
    if (count == 0 || !has_key() || !side_.is_open() || !side_.queue.must_have_room()) return;
    const auto go_on = [this, count](const Error& /*error*/) {
        read_out_of_range_steadily(count - 1);
        return true;
    };
    operations_.start({.kind = Kind::read_out_of_range, .then = go_on}, [this](Completion done) {
        side_.endpoint.read(key_to(0, 1), borrow(side_.memory.bytes()), std::move(done));
    });
}

} // namespace test
