// Sets a secret, and says how far it got.

#include <uvrdma/uvrdma.hpp>

#include <iostream>

int main() try {
    uvrdma::Session session(uv_default_loop(), {.secret = "sixteen bytes..."});
    session.listen("127.0.0.1:0", [](const uvrdma::Endpoint&) {});
    std::cout << "listening\n";
    return 0;
} catch (const uvrdma::Error& error) {
    std::cout << error.message() << '\n';
    return 1;
}
