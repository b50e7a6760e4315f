sources = files(
  'api/buffer.cpp',
  'api/endpoint.cpp',
  'api/error.cpp',
  'api/first_release_endpoint.cpp',
  'api/first_release_session.cpp',
  'api/group.cpp',
  'api/layouts.cpp',
  'api/listener.cpp',
  'api/region.cpp',
  'api/remote_key.cpp',
  'api/session.cpp',
  'api/stream.cpp',
  'api/version.cpp',
  'bindings/c/boundary.cpp',
  'bindings/c/endpoint.cpp',
  'bindings/c/group.cpp',
  'bindings/c/region.cpp',
  'bindings/c/session.cpp',
  'connection/acceptor.cpp',
  'connection/callback_queue.cpp',
  'connection/connection_closing.cpp',
  'connection/connection_opening.cpp',
  'connection/connection_operations.cpp',
  'connection/connection_receiving.cpp',
  'connection/connection_running.cpp',
  'connection/connector.cpp',
  'connection/credit_sizer.cpp',
  'connection/dealer.cpp',
  'connection/framer.cpp',
  'connection/group_member.cpp',
  'connection/inbox.cpp',
  'connection/known_memory.cpp',
  'connection/options_check.cpp',
  'connection/outbox.cpp',
  'connection/ports.cpp',
  'connection/receive_budget.cpp',
  'connection/session_core.cpp',
  'connection/stream_state.cpp',
  'connection/transfers.cpp',
  'iwarp/atomic.cpp',
  'iwarp/deframer.cpp',
  'iwarp/fabric.cpp',
  'iwarp/mpa.cpp',
  'iwarp/placement.cpp',
  'iwarp/sender.cpp',
  'iwarp/socket.cpp',
  'iwarp/stag_table.cpp',
  'iwarp/tcp_link.cpp',
  'iwarp/tcp_link_opening.cpp',
  'iwarp/tcp_port.cpp',
  'iwarp/terminate.cpp',
  'iwarp/udp_group.cpp',
  'protocol/hello.cpp',
  'support/address.cpp',
  'support/crc32c.cpp',
  'support/errors.cpp',
  'support/handles.cpp',
  'support/host_watch.cpp',
  'support/interfaces.cpp',
  'support/log.cpp',
  'support/lookup.cpp',
  'support/loop.cpp',
  'support/pool.cpp',
  'support/resolver.cpp',
  'support/transport_choice.cpp',
  'support/udp.cpp',
  'transport/hoard.cpp',
)
private_dependencies = [libuv, sockets, threads]
link_args = []

if is_windows
  sources += files('iwarp/socket_windows.cpp', 'support/host_notices_windows.cpp')
else
  sources += files('iwarp/socket_linux.cpp', 'support/host_notices_linux.cpp')
  private_dependencies += dependency('libisal', include_type: 'system')
  link_args += '-Wl,--version-script=' + meson.current_source_dir() / 'packaging/exports.map'
  # librdmacm keeps its devices open for good. Unloading it would leak them, and loading it again would open more.
  link_args += '-Wl,-z,nodelete'
endif

if has_verbs
  private_dependencies += [ibverbs, rdmacm]
  sources += files(
    'api/verbs.cpp',
    'verbs/async_events.cpp',
    'verbs/chunk_pool.cpp',
    'verbs/cm.cpp',
    'verbs/cm_channel.cpp',
    'verbs/context.cpp',
    'verbs/device.cpp',
    'verbs/device_faults.cpp',
    'verbs/device_handle.cpp',
    'verbs/escape_hatch.cpp',
    'verbs/fabric.cpp',
    'verbs/failures.cpp',
    'verbs/handshake.cpp',
    'verbs/host_probes.cpp',
    'verbs/locked_memory.cpp',
    'verbs/process.cpp',
    'verbs/protection_domain.cpp',
    'verbs/queue_pair.cpp',
    'verbs/receive_queue.cpp',
    'verbs/send_queue.cpp',
    'verbs/verbs_group.cpp',
    'verbs/verbs_link.cpp',
    'verbs/verbs_link_opening.cpp',
    'verbs/verbs_port.cpp',
  )
else
  sources += files('verbs/disabled.cpp')
endif

private_include = include_directories('.')
# The tool reads addresses and settings just as the library does, which exports nothing but its API.
sources_shared_with_tool = files(
  'support/address.cpp',
  'support/crc32c.cpp',
  'support/errors.cpp',
  'support/interfaces.cpp',
  'support/resolver.cpp',
  'support/transport_choice.cpp',
)
if has_verbs
  sources_shared_with_tool += files('verbs/device_faults.cpp')
endif

libuvrdma = library(
  'uvrdma',
  sources,
  include_directories: [public_include, private_include],
  dependencies: private_dependencies,
  cpp_args: ['-DUVRDMA_BUILDING', get_option('fuzz') ? ['-fsanitize=fuzzer-no-link'] : []],
  cpp_pch: precompiles ? 'pch/system.hpp' : [],
  link_args: link_args,
  link_depends: 'packaging/exports.map',
  gnu_symbol_visibility: 'inlineshidden',
  version: meson.project_version(),
  install: true,
)

uvrdma_dep = declare_dependency(link_with: libuvrdma, include_directories: public_include, dependencies: libuv)
meson.override_dependency('uvrdma', uvrdma_dep)

subdir('packaging')
if has_csharp
  subdir('bindings/csharp')
endif
