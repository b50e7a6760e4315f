// Runs the connection and protocol layers over a simulated transport and clock.
//
//   simulation_tests FIRST_SEED COUNT [--steal-receive]
//
// Half of the seeds are calm: nothing fails, so everything must arrive. In the others anything may fail,
// and in half of those so may any allocation of the library.
// Every connection carries plain messages at first and calls later, with all other operations mixed into both phases.
// moves/ has what the actors do, and model/ has what they must then see.
// Two seeds in seven have a secret. In one in three, the listener is unreferenced, and the endpoints mostly are.
// A third of the seeds have a tight receive budget, and any link on an adapter may get small queues.
// In a quarter, locked memory is needed elsewhere now and then, so that busy connections have to give receives back.
// Some seeds reach their adapter only by a move, and some storms have a client that keeps connected.
// --steal-receive posts one receive too few, and succeeds only if the checks notice.

#include "base/errors.hpp"
#include "endpoint/internals.hpp"
#include "protocol/hello.hpp"
#include "session/session_core.hpp"
#include "simulation/actor.hpp"
#include "simulation/network.hpp"
#include "simulation/simulated_link.hpp"
#include "simulation/virtual_loop.hpp"

#include <csignal>
#include <iostream>

namespace test {

namespace {

bool steals_receive = false;
std::size_t failed_allocations = 0;
std::size_t adapter_moves = 0;
std::size_t redials = 0;

/// A call with no deadline has a timer of a century, a few of which would overflow the clock.
std::uint64_t after_every_timeout() {
    constexpr std::uint64_t hour_ms = 3'600'000;
    return virtual_loop::now() + hour_ms;
}

Traits draw_traits(Dice& dice) {
    Traits traits(dice, dice.one_in(2));
    if (steals_receive) traits.stolen_receives = 1;
    return traits;
}

class Run {
public:
    explicit Run(std::uint64_t seed)
        : dice_(seed), traits_(draw_traits(dice_)),
          network_(dice_, traits_, needs_moves()), stage_{dice_, traits_.stormy, dice_.one_in(12) ? 18U : 14U,
                                                          [this] { upset(); }} {}

    void play() {
        const bool lacks_memory = traits_.stormy && dice_.one_in(2);
        const std::size_t rarity = lacks_memory ? 10 + dice_.size(10) : 0;
        // Few connections would live to make calls in a storm, if its first phase were always long and short of memory.
        const bool spares_first_phase = dice_.one_in(3);
        heap::plan_failures(~current_seed, spares_first_phase ? 0 : rarity);
        open();
        play_phase(spares_first_phase ? dice_.size(3) : 10 + dice_.size(8));
        if (dice_.one_in(2)) stall();
        for (const auto& actor : actors_) actor->turn_to_calls();
        if (!dice_.one_in(4)) settle();
        if (spares_first_phase) heap::plan_failures(~current_seed, rarity);
        play_phase(20 + dice_.size(8));
        stall();
        for (const auto& actor : actors_) actor->answer_all();
        settle();
        for (const auto& actor : actors_) actor->check_settled();
        if (!traits_.stormy) check_idle();
        if (!traits_.stormy && unreferences()) check_loop_can_end();
        shut_down();
        failed_allocations += heap::failures();
    }

private:
    static constexpr std::size_t server = 0;
    static constexpr std::size_t client = 1;

    void open() {
        SessionOptions options{.keep_alive_timeout = {}, .receive_budget = receive_budget_};
        if (has_secret()) options.secret = "sixteen bytes...";
        for (auto& session : sessions_) {
            session = Internals::session(std::make_shared<SessionCore>(
                virtual_loop::get(), options, [this](Transport transport, Loop& loop, const SessionOptions&) {
                    return network_.make_fabric(transport, loop);
                }));
        }
        for (auto& session : sessions_) session->on_log([](std::string_view /*line*/) {});
        Callback<void(Endpoint)> on_endpoint = [this, token = stage_.token](const Endpoint& peer) {
            const heap::Shielded shielded;
            serve(peer);
        };
        Options listening = make_options();
        if (current_seed % 5 == 0) listening.max_handshakes = 1;
        const Error error = failure_of([&] {
            const heap::Exposed exposed;
            const Listener listener = sessions_[server]->listen("192.0.2.1:7471", std::move(on_endpoint), listening);
            if (unreferences()) listener.unref();
            if (current_seed % 4 == 3) listener.on_request([this](const Request& request) { accept(request); });
        });
        require(traits_.stormy || !error, "listening works");
        for (std::size_t count = dice_.one_in(4) ? 2 : 1; count > 0; --count) connect();
        if (traits_.stormy && current_seed % 11 > 8) keep_connected();
    }

    void serve(const Endpoint& peer) {
        if (peer.private_data() != "again") {
            actors_.at(std::stoul(peer.private_data()))->start(peer);
        } else if (dice_.one_in(2)) {
            peer.abort();
        } else {
            peer.close();
        }
    }

    void keep_connected() {
        Callback<void(Endpoint)> on_endpoint = [this, token = stage_.token](const Endpoint& peer) {
            const heap::Shielded shielded;
            stage_.on_callback();
            require(!is_redial_cancelled_, "keep_connected hands over nothing after its cancel");
            require(!redialled_ || !redialled_->is_open(), "keep_connected has one open endpoint at most");
            if (redialled_) ++redials;
            redialled_ = peer;
            is_redial_cancelled_ = dice_.one_in(5);
            if (is_redial_cancelled_) redial_.cancel();
        };
        Options options = make_options();
        options.private_data = "again";
        failure_of([&] {
            const heap::Exposed exposed;
            redial_ = sessions_[client]->keep_connected("192.0.2.1:7471", std::move(on_endpoint), options);
        });
    }

    void accept(const Request& request) {
        request.accept("", [this, token = stage_.token](const Error& error, const Endpoint& peer) {
            const heap::Shielded shielded;
            --accepts_pending_;
            if (!error) serve(peer);
        });
        ++accepts_pending_;
    }

    static bool has_secret() { return current_seed % 7 == 2 || current_seed % 7 == 4; }
    bool needs_moves() const { return traits_.facts.has_device && current_seed % 11 % 3 == 1; }
    static bool unreferences() { return current_seed % 3 == 0; }

    Options make_options() {
        Options options{.transport = needs_moves() ? Transport::automatic : traits_.transport};
        if (dice_.one_in(2)) options.max_queued_bytes = 1 + dice_.below(std::size_t{1} << (9 + dice_.below(8)));
        return options;
    }

    /// Returns the one that connects.
    Actor& add_actors() {
        CallLimits limits{.max_open_calls = 1 + dice_.size(5)};
        if (dice_.one_in(4)) limits.max_waiting_bytes = 1 + dice_.size(14);
        Actor& accepting = *actors_.emplace_back(std::make_unique<Actor>(stage_, *sessions_[server], limits));
        Actor& connecting = *actors_.emplace_back(std::make_unique<Actor>(stage_, *sessions_[client], limits));
        accepting.meet(connecting);
        connecting.meet(accepting);
        return connecting;
    }

    void connect() {
        Options options = make_options();
        options.private_data = std::to_string(actors_.size());
        Actor& connecting = add_actors();
        Callback<void(const Error&, Endpoint)> on_connect =
            [this, &connecting, token = stage_.token](const Error& error, const Endpoint& peer) {
                --connects_pending_;
                require(traits_.stormy || !error, "connecting works");
                if (error) return;
                const bool is_on_tcp = peer.transport() == Transport::software;
                require(peer.is_encrypted() == (has_secret() && is_on_tcp), "a secret encrypts TCP");
                if (needs_moves() && !is_on_tcp) ++adapter_moves;
                connecting.start(peer);
            };
        Callback<std::string(const KeySource&)> make_private_data;
        if (dice_.one_in(4)) {
            make_private_data = [this, data = options.private_data, token = stage_.token](const KeySource&) {
                const heap::Shielded shielded;
                stage_.on_callback();
                if (traits_.stormy && dice_.one_in(10)) upset();
                return data;
            };
        }
        const auto dial = [&] {
            attempt_ = sessions_[client]->connect("192.0.2.1:7471", std::move(on_connect), options,
                                                  std::move(make_private_data));
        };
        stage_.call([&] {
            if (Stage::survives(dial)) ++connects_pending_;
        });
    }

    void play_phase(std::size_t moves) {
        stage_.moves_left = moves;
        while (stage_.moves_left > 0 && play_a_while()) {}
        stage_.moves_left = 0;
    }

    /// Each stretch has its own pace for the program, the loop and the network.
    bool play_a_while() {
        const std::size_t before = stage_.moves_left;
        const std::size_t pace = 1 + dice_.size(5);
        bool moved = false;
        for (std::size_t left = 1 + dice_.size(6); left > 0; --left) {
            if (dice_.one_in(pace)) actors_[dice_.below(actors_.size())]->act();
            check_budgets();
            if (unreferences() && dice_.one_in(4)) {
                actors_[dice_.below(actors_.size())]->set_referenced(dice_.one_in(8));
            }
            if (dice_.one_in(2)) moved = turn() || moved;
            moved = step() || moved;
            if (traits_.stormy && dice_.one_in(500)) upset();
            if (current_seed % 4 == 1 && dice_.one_in(50)) press_or_ease_locked_memory();
            // No other timeout is as short as a second, so a calm run sees only the calls' deadlines.
            if (dice_.one_in(40)) {
                fire_next_timer(traits_.stormy ? after_every_timeout() : began_ + 1000);
            }
        }
        for (const auto& actor : actors_) {
            if (!moved) actor->act();
        }
        return moved || turn() || stage_.moves_left != before;
    }

    bool turn() {
        for (const auto& actor : actors_) {
            require(virtual_loop::is_held() || !actor->must_hold_loop(), "uv_run does not return too early");
        }
        const bool has_run = virtual_loop::turn();
        check_budgets();
        if (has_run) return true;
        for (const auto& actor : actors_) actor->check_nothing_is_due();
        return false;
    }

    bool step() {
        const bool has_moved = network_.step();
        check_budgets();
        return has_moved;
    }

    bool fire_next_timer(std::uint64_t latest) {
        const bool has_fired = virtual_loop::fire_next_timer(latest);
        check_budgets();
        return has_fired;
    }

    void check_budgets() const {
        for (const auto& session : sessions_) {
            if (!session) continue;
            const Budget& budget = Internals::core(*session).budget();
            require(budget.used() <= receive_budget_, "receive_budget is never exceeded");
            require(budget.used(Need::optional) <= receive_budget_ / 4, "growth stays within a quarter of the budget");
        }
    }

    void press_or_ease_locked_memory() { pressure_.resize(locked_memory().is_pressed() ? 0 : SIZE_MAX / 4 * 3); }

    void upset() {
        const std::size_t side = dice_.below(2);
        const std::size_t kind = dice_.below(3);
        if (kind == 0) require(Stage::survives([this] { attempt_.cancel(); }), "cancel needs no memory");
        if (kind == 1) try_to_close(side);
        if (kind == 2) destroy(side);
    }

    bool try_to_close(std::size_t side) {
        if (!sessions_.at(side)) return true;
        Callback<void()> closed = [this, side, token = stage_.token] { --closes_pending_.at(side); };
        if (!Stage::survives([&] { sessions_.at(side)->close(std::move(closed)); })) return false;
        for (std::size_t index = side; index < actors_.size(); index += 2) actors_[index]->note_closing();
        ++closes_pending_.at(side);
        return true;
    }

    void close(std::size_t side) {
        while (!try_to_close(side)) {}
    }

    void destroy(std::size_t side) {
        for (std::size_t index = side; index < actors_.size(); index += 2) actors_[index]->note_destruction();
        require(Stage::survives([&] { sessions_.at(side).reset(); }), "a session ends without memory");
        closes_pending_.at(side) = 0;
        if (side == client) connects_pending_ = 0;
        if (side == server) accepts_pending_ = 0;
    }

    void settle() {
        for (std::size_t steps = 0; turn() || step(); ++steps) {
            require(steps < 1'000'000, "traffic ends when the programs stop");
        }
    }

    /// Goes as far as it can while the actors leave their messages paused and their calls unanswered.
    void stall() {
        settle();
        for (const auto& actor : actors_) actor->check_stalled();
    }

    std::size_t budget_in_use(std::size_t side) const {
        return sessions_.at(side) ? Internals::core(*sessions_.at(side)).budget().used() : 0;
    }

    void check_idle() {
        const std::uint64_t deadline = virtual_loop::now() + 2000;
        while (fire_next_timer(deadline)) settle();
        for (const std::size_t side : {server, client}) {
            std::size_t first_windows = 0;
            for (std::size_t index = side; index < actors_.size(); index += 2) {
                if (actors_[index]->is_open()) first_windows += protocol::min_window;
            }
            require(budget_in_use(side) == first_windows, "idle windows go back within 2 s");
        }
        for (const SimulatedLink* link : network_.links) {
            require(!link->has_extra_receives() && !link->has_retired_receives(), "idle receives go back within 2 s");
        }
    }

    void check_loop_can_end() {
        for (const auto& actor : actors_) actor->set_referenced(false);
        settle();
        require(!virtual_loop::is_held(), "uv_run returns once all is unreferenced and idle");
    }

    void shut_down() {
        close(dice_.below(2));
        if (dice_.one_in(2)) settle();
        close(server);
        close(client);
        settle();
        while (traits_.stormy && fire_next_timer(after_every_timeout())) settle();
        for (const auto& actor : actors_) actor->check_finished();
        require(connects_pending_ == 0, "the callback of connect runs once");
        require(accepts_pending_ == 0, "the callback of accept runs once");
        require(closes_pending_ == std::array{0, 0}, "the callback of Session::close runs once");
        require(virtual_loop::open_handles() == 0, "a closed session has no handle");
        require(stage_.token.use_count() == 1, "every callback is destroyed");
        require(budget_in_use(server) == 0 && budget_in_use(client) == 0, "all budget comes back");
        require(!network_.has_leaks(), "no link, port or registration is left");
    }

    Dice dice_;
    Traits traits_;
    Network network_;
    Stage stage_;
    /// A tight one has room for two first windows, and perhaps for a little growth.
    std::size_t receive_budget_ = dice_.one_in(3) ? 64 * kibibyte << dice_.below(4) : 64 * mebibyte;
    Budget::Lease pressure_{locked_memory(), Need::optional};
    std::array<std::unique_ptr<Session>, 2> sessions_;
    std::vector<std::unique_ptr<Actor>> actors_; ///< A server's, then its client's.
    Attempt attempt_;
    Attempt redial_;
    std::optional<Endpoint> redialled_;
    bool is_redial_cancelled_ = false;
    std::array<int, 2> closes_pending_{};
    int connects_pending_ = 0;
    int accepts_pending_ = 0;
    std::uint64_t began_ = virtual_loop::now();
};

void play_current_seed() {
    const std::size_t before = heap::in_use();
    Run(current_seed).play();
    require(heap::in_use() == before, "all memory comes back");
}

} // namespace

void fail(const char* broken_rule) {
    std::cerr << "seed " << current_seed << " breaks the rule: " << broken_rule << std::endl;
    const bool was_expected = steals_receive && std::string_view(broken_rule) == "every message finds a receive";
    std::_Exit(was_expected ? 0 : 1);
}

} // namespace test

int main(int argc, char** argv) {
    using namespace test;
    steals_receive = argc == 4 && std::string_view(argv[3]) == "--steal-receive";
    if (argc != 3 && !steals_receive) {
        std::cerr << "usage: simulation_tests FIRST_SEED COUNT [--steal-receive]\n";
        return 2;
    }
    // NOLINTNEXTLINE(bugprone-signal-handler, cert-sig30-c): the process is lost in any case
    for (const int signal : {SIGABRT, SIGSEGV}) std::signal(signal, [](int) { fail("nothing crashes"); });
    const std::uint64_t first = std::stoull(argv[1]);
    const std::uint64_t count = std::stoull(argv[2]);
    setenv("UVRDMA_LOG", "off", 1);
    thread_cache.started = true; // so that it never has room, and each allocation is counted and can fail
    for (current_seed = first; current_seed < first + count; ++current_seed) play_current_seed();
    require(count < 1000 || (adapter_moves != 0 && redials != 0), "a long run has moves and redials");
    std::cout << count << " seeds broke no rule. They had " << failed_allocations << " allocations that failed, "
              << adapter_moves << " moves to an adapter and " << redials << " redials.\n";
    return steals_receive ? 1 : 0;
}
