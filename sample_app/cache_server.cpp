// A cache service. Method 1 stores "key=value", and method 2 gives the value of a key.
#include <iostream>
#include <map>
#include <uvrdma/calls.hpp>
#include <uvrdma/uvrdma.hpp>

static void answer(std::map<std::string, std::string>& cache, const uvrdma::Call& call) {
    const std::string_view request = call.request().text();
    const std::size_t equals = request.find('=');
    const std::string key(request.substr(0, equals));
    if (call.method() == 1 && equals != std::string_view::npos) {
        if (cache.size() == 1000 && !cache.contains(key)) cache.erase(cache.begin());
        cache[key] = request.substr(equals + 1);
        call.reply("stored");
    } else if (call.method() == 2 && cache.contains(key)) {
        call.reply(cache[key]);
    } else {
        call.fail(std::errc::no_such_file_or_directory, "no such key");
    }
}

int main(int argc, char** argv) try {
    if (argc != 2) throw uvrdma::Error(std::errc::invalid_argument, "usage: cache_server ADDRESS");
    std::map<std::string, std::string> cache;
    uvrdma::Session session(uv_default_loop());
    const auto serve = [&cache](const uvrdma::Endpoint& client) {
        const uvrdma::Calls calls(client);
        calls.serve([&cache](const uvrdma::Call& call) { answer(cache, call); });
    };
    const uvrdma::Listener listener = session.listen(argv[1], serve);
    std::cout << "listening on " << listener.address() << std::endl;
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
} catch (const uvrdma::Error& error) {
    std::cerr << error.message() << '\n';
    return 1;
}
