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
  'session/acceptor.cpp',
  'endpoint/callback_queue.cpp',
  'endpoint/connection_closing.cpp',
  'endpoint/connection_opening.cpp',
  'endpoint/connection_operations.cpp',
  'endpoint/connection_receiving.cpp',
  'endpoint/connection_running.cpp',
  'session/connector.cpp',
  'endpoint/framed/window_budget.cpp',
  'session/dealer.cpp',
  'endpoint/framed/framer.cpp',
  'group/group_member.cpp',
  'endpoint/framed/inbox.cpp',
  'memory/known_memory.cpp',
  'session/options_check.cpp',
  'endpoint/framed/outbox.cpp',
  'session/ports.cpp',
  'memory/receive_budget.cpp',
  'session/session_core.cpp',
  'layers/stream_state.cpp',
  'endpoint/transfers.cpp',
  'transport/iwarp/atomic.cpp',
  'transport/iwarp/deframer.cpp',
  'transport/iwarp/fabric.cpp',
  'transport/iwarp/mpa.cpp',
  'transport/iwarp/placement.cpp',
  'transport/iwarp/sender.cpp',
  'transport/iwarp/socket.cpp',
  'transport/iwarp/stag_table.cpp',
  'transport/iwarp/tcp_link.cpp',
  'transport/iwarp/tcp_link_opening.cpp',
  'transport/iwarp/tcp_port.cpp',
  'transport/iwarp/terminate.cpp',
  'transport/iwarp/udp_group.cpp',
  'protocol/hello.cpp',
  'net/address.cpp',
  'base/crc32c.cpp',
  'base/errors.cpp',
  'loop/handles.cpp',
  'net/host_watch.cpp',
  'net/interfaces.cpp',
  'loop/log.cpp',
  'net/lookup.cpp',
  'loop/loop.cpp',
  'base/pool.cpp',
  'net/resolver.cpp',
  'transport/choice.cpp',
  'net/udp.cpp',
  'transport/hoard.cpp',
)
private_dependencies = [libuv, sockets, threads]
link_args = []

if is_windows
  sources += files('transport/iwarp/socket_windows.cpp', 'net/host_notices_windows.cpp')
else
  sources += files('transport/iwarp/socket_linux.cpp', 'net/host_notices_linux.cpp')
  private_dependencies += dependency('libisal', include_type: 'system')
  link_args += '-Wl,--version-script=' + meson.current_source_dir() / 'packaging/exports.map'
  # librdmacm keeps its devices open for good. Unloading it would leak them, and loading it again would open more.
  link_args += '-Wl,-z,nodelete'
endif

if has_verbs
  private_dependencies += [ibverbs, rdmacm]
  sources += files(
    'api/verbs.cpp',
    'transport/verbs/async_events.cpp',
    'transport/verbs/chunk_pool.cpp',
    'transport/verbs/cm.cpp',
    'transport/verbs/cm_channel.cpp',
    'transport/verbs/context.cpp',
    'transport/verbs/device.cpp',
    'transport/verbs/device_faults.cpp',
    'transport/verbs/device_handle.cpp',
    'transport/verbs/escape_hatch.cpp',
    'transport/verbs/fabric.cpp',
    'transport/verbs/failures.cpp',
    'transport/verbs/handshake.cpp',
    'transport/verbs/host_probes.cpp',
    'transport/verbs/locked_memory.cpp',
    'transport/verbs/process.cpp',
    'transport/verbs/protection_domain.cpp',
    'transport/verbs/queue_pair.cpp',
    'transport/verbs/receive_queue.cpp',
    'transport/verbs/send_queue.cpp',
    'transport/verbs/verbs_group.cpp',
    'transport/verbs/verbs_link.cpp',
    'transport/verbs/verbs_link_opening.cpp',
    'transport/verbs/verbs_port.cpp',
  )
else
  sources += files('transport/verbs/disabled.cpp')
endif

private_include = include_directories('.')
# The tool reads addresses and settings just as the library does, which exports nothing but its API.
sources_shared_with_tool = files(
  'net/address.cpp',
  'base/crc32c.cpp',
  'base/errors.cpp',
  'net/interfaces.cpp',
  'net/resolver.cpp',
  'transport/choice.cpp',
)
if has_verbs
  sources_shared_with_tool += files('transport/verbs/device_faults.cpp')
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
