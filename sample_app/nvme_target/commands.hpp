// The three families of commands. Each function starts the exchange's command, or throws a Refusal.
#pragma once

#include "exchange.hpp"

namespace nvme {

/// Connect, and access to the controller's registers. They need no enabled controller.
void run_fabrics_command(const ExchangePtr& exchange);
/// The other commands of an admin queue.
void run_admin_command(const ExchangePtr& exchange);
/// The other commands of an I/O queue.
void run_io_command(const ExchangePtr& exchange);

} // namespace nvme
