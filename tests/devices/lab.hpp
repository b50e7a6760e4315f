#pragma once

// The tests in this folder need the lab's two devices, and root.

#include "support/rig.hpp"

namespace test {

struct LabDevice {
    std::string name;
    std::string host;
    std::string type;
    std::string interface;
};

inline const LabDevice roce{"rxe0", "192.0.2.1", "rxe", "roce0"};
inline const LabDevice iwarp{"siw0", "198.51.100.1", "siw", "iwarp0"};

/// A rig with both sides on verbs.
struct LabRig : Rig {
    explicit LabRig(const SessionOptions& options = {}) : Rig(options) {
        server_options.transport = client_options.transport = Transport::verbs;
    }

    /// Runs the rest of the test once for each device.
    const LabDevice& on_each_device() {
        const LabDevice* device = &roce;
        SUBCASE("rxe") {}
        SUBCASE("siw") {
            device = &iwarp;
        }
        host = device->host;
        return *device;
    }
};

} // namespace test
