api_sources = files(
  'api/buffer.cpp',
  'api/calls.cpp',
  'api/endpoint.cpp',
  'api/error.cpp',
  'api/group.cpp',
  'api/layer.cpp',
  'api/listener.cpp',
  'api/region.cpp',
  'api/remote_key.cpp',
  'api/session.cpp',
  'api/stream.cpp',
  'api/timer.cpp',
  'api/transport.cpp',
  'api/version.cpp',
)
c_api_sources = files(
  'bindings/c/boundary.cpp',
  'bindings/c/calls.cpp',
  'bindings/c/connecting.cpp',
  'bindings/c/endpoint.cpp',
  'bindings/c/group.cpp',
  'bindings/c/handles.cpp',
  'bindings/c/listener.cpp',
  'bindings/c/operations.cpp',
  'bindings/c/options.cpp',
  'bindings/c/receiving.cpp',
  'bindings/c/region.cpp',
  'bindings/c/session.cpp',
  'bindings/c/stream.cpp',
  'bindings/c/stream_reader.cpp',
)
layers_sources = files(
  'layers/calls/callee.cpp',
  'layers/calls/caller.cpp',
  'layers/calls/calls_state.cpp',
  'layers/calls/line.cpp',
  'layers/calls/served_call.cpp',
  'layers/calls/trailer.cpp',
  'layers/stream_state.cpp',
)
session_sources = files(
  'group/group_member.cpp',
  'session/acceptor.cpp',
  'session/adapter_move/adapter_move.cpp',
  'session/adapter_move/client_move.cpp',
  'session/adapter_move/invitation.cpp',
  'session/adapter_move/server_move.cpp',
  'session/adapter_move/switchboard.cpp',
  'session/connector.cpp',
  'session/distributor.cpp',
  'session/gate.cpp',
  'session/handshake.cpp',
  'session/options_check.cpp',
  'session/peer_names.cpp',
  'session/ports.cpp',
  'session/race.cpp',
  'session/reception.cpp',
  'session/redialer.cpp',
  'session/rejection.cpp',
  'session/secret.cpp',
  'session/session_core.cpp',
  'session/user_timer.cpp',
)
endpoint_sources = files(
  'endpoint/connection.cpp',
  'endpoint/description.cpp',
  'endpoint/extents.cpp',
  'endpoint/framed/credit_growth.cpp',
  'endpoint/framed/framed_channel.cpp',
  'endpoint/framed/framer.cpp',
  'endpoint/framed/offers.cpp',
  'endpoint/framed/outbox.cpp',
  'endpoint/inbox.cpp',
  'endpoint/layer_hooks.cpp',
  'endpoint/leftovers.cpp',
  'endpoint/life.cpp',
  'endpoint/operation_checks.cpp',
  'endpoint/operation_data.cpp',
  'endpoint/plain_channel.cpp',
  'endpoint/queue_limits.cpp',
  'endpoint/receiver.cpp',
  'endpoint/start_operation.cpp',
  'endpoint/transfers.cpp',
  'endpoint/user_calls.cpp',
)
iwarp_sources = files(
  'transport/iwarp/deframer.cpp',
  'transport/iwarp/fabric.cpp',
  'transport/iwarp/initiator.cpp',
  'transport/iwarp/mpa.cpp',
  'transport/iwarp/placement.cpp',
  'transport/iwarp/sealed_stream.cpp',
  'transport/iwarp/sender.cpp',
  'transport/iwarp/socket.cpp',
  'transport/iwarp/tcp_link.cpp',
  'transport/iwarp/tcp_port.cpp',
  'transport/iwarp/terminate.cpp',
  'transport/iwarp/udp_group.cpp',
)
foundation_sources = files(
  'base/budget.cpp',
  'base/forks.cpp',
  'base/pool.cpp',
  'loop/handles.cpp',
  'loop/job_pacer.cpp',
  'loop/log.cpp',
  'loop/loop.cpp',
  'loop/members.cpp',
  'loop/poll_set_mark.cpp',
  'loop/process_memory.cpp',
  'loop/reviews.cpp',
  'loop/standard_error.cpp',
  'loop/thread_pool.cpp',
  'memory/known_memory.cpp',
  'net/host_watch.cpp',
  'net/lookup.cpp',
  'net/udp.cpp',
  'protocol/hello.cpp',
  'protocol/proof.cpp',
  'transport/choice.cpp',
  'transport/key_table.cpp',
  'transport/link.cpp',
  'transport/move.cpp',
  'transport/nudger.cpp',
  'transport/responder.cpp',
  'transport/table.cpp',
  'transport/waiting_room.cpp',
)
# The tool reads addresses and explains faults in the library's own words. The library exports nothing but its API,
# so the tool links these files of it. They keep no state.
sources_shared_with_tool = files(
  'base/crc32c.cpp',
  'base/environment.cpp',
  'base/errors.cpp',
  'base/uncached_copy.cpp',
  'loop/system_errors.cpp',
  'net/address.cpp',
  'net/interfaces.cpp',
  'net/resolver.cpp',
)
units = {}
private_dependencies = [libuv, sockets, threads]
link_args = []

if is_windows
  iwarp_sources += files('transport/iwarp/socket_windows.cpp')
  foundation_sources += files('net/host_notices_windows.cpp')
else
  iwarp_sources += files('transport/iwarp/socket_linux.cpp')
  foundation_sources += files('net/host_notices_linux.cpp')
  shm_sources = files(
    'transport/shm/client_move.cpp',
    'transport/shm/local_socket.cpp',
    'transport/shm/mapping.cpp',
    'transport/shm/record_receiver.cpp',
    'transport/shm/record_sender.cpp',
    'transport/shm/ring_growth.cpp',
    'transport/shm/ring_writer.cpp',
    'transport/shm/server_move.cpp',
    'transport/shm/shm_link.cpp',
    'transport/shm/shm_move.cpp',
  )
  units += {'shm': shm_sources}
  private_dependencies += dependency('libisal', include_type: 'system')
  link_args += '-Wl,--version-script=' + meson.current_source_dir() / 'packaging/exports.map'
  # librdmacm keeps its devices open for good. Unloading it would leak them, and loading it again would open more.
  link_args += '-Wl,-z,nodelete'
endif

if openssl.found()
  private_dependencies += openssl
  foundation_sources += files('base/tls.cpp')
else
  foundation_sources += files('base/tls_disabled.cpp')
endif

if has_verbs
  private_dependencies += [ibverbs, rdmacm]
  verbs_sources = files(
    'api/verbs.cpp',
    'transport/verbs/async_events.cpp',
    'transport/verbs/chunk_pool.cpp',
    'transport/verbs/cm.cpp',
    'transport/verbs/cm_channel.cpp',
    'transport/verbs/context.cpp',
    'transport/verbs/device.cpp',
    'transport/verbs/device_handle.cpp',
    'transport/verbs/escape_hatch.cpp',
    'transport/verbs/fabric.cpp',
    'transport/verbs/failures.cpp',
    'transport/verbs/handshake.cpp',
    'transport/verbs/host_probes.cpp',
    'transport/verbs/immediates.cpp',
    'transport/verbs/lender.cpp',
    'transport/verbs/locked_memory.cpp',
    'transport/verbs/memory_region.cpp',
    'transport/verbs/memory_window.cpp',
    'transport/verbs/opening.cpp',
    'transport/verbs/process.cpp',
    'transport/verbs/protection_domain.cpp',
    'transport/verbs/queue_pair.cpp',
    'transport/verbs/queue_plans.cpp',
    'transport/verbs/receive_queue.cpp',
    'transport/verbs/send_queue.cpp',
    'transport/verbs/trial_pair.cpp',
    'transport/verbs/verbs_group.cpp',
    'transport/verbs/verbs_link.cpp',
    'transport/verbs/verbs_port.cpp',
  )
  units += {'verbs': verbs_sources}
  sources_shared_with_tool += files('transport/verbs/device_faults.cpp')
else
  foundation_sources += files('transport/verbs/disabled.cpp')
endif

units += {
  'api': api_sources,
  'c_api': c_api_sources,
  'endpoint': endpoint_sources,
  'foundation': foundation_sources,
  'iwarp': iwarp_sources,
  'layers': layers_sources,
  'session': session_sources,
  'shared_with_tool': sources_shared_with_tool,
}

# The files of a unit are compiled as one, because their headers take longer than they do. Meson ignores what a
# subproject's default_options say about that.
as_one_file = ['unity_size=1000'] + (meson.is_subproject() ? ['unity=on'] : [])
private_include = include_directories('.')
direct_calls = is_windows ? [] : ['-fno-plt'] # each small message calls memcpy
objects_of_unit = {}
library_objects = []
foreach name, sources : units
  unit = static_library(
    name,
    sources,
    include_directories: [public_include, private_include],
    dependencies: private_dependencies,
    cpp_args: ['-DUVRDMA_BUILDING', direct_calls, get_option('fuzz') ? ['-fsanitize=fuzzer-no-link'] : []],
    gnu_symbol_visibility: 'inlineshidden',
    override_options: as_one_file,
    pic: true,
    build_by_default: false,
  )
  objects_of_unit += {name: unit.extract_all_objects(recursive: false)}
  library_objects += objects_of_unit[name]
endforeach

libuvrdma = library(
  'uvrdma',
  objects: library_objects,
  dependencies: private_dependencies,
  link_language: 'cpp',
  link_args: link_args,
  link_depends: 'packaging/exports.map',
  soversion: import('keyval').load(meson.current_source_dir() / 'packaging/soname')['number'],
  install: true,
)

uvrdma_dep = declare_dependency(link_with: libuvrdma, include_directories: public_include, dependencies: libuv)
meson.override_dependency('uvrdma', uvrdma_dep)

subdir('packaging')
if has_csharp
  subdir('bindings/csharp')
endif
if not (is_windows or meson.is_subproject() or meson.is_cross_build())
  subdir('bindings/python/native')
endif
