#pragma once

#include <iostream>
#include <string>

namespace nvme {

/// Prints one line. It may quote a host, so all but printable ASCII becomes a question mark.
inline void log_line(std::string line) {
    for (char& character : line) {
        if (character < ' ' || character > '~') character = '?';
    }
    std::cout << line << std::endl;
}

} // namespace nvme
