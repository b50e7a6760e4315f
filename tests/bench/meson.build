# Or the script here would stand in for <compare>.
apart = {'implicit_include_directories': false}
executable('hot_path', 'hot_path.cpp', kwargs: apart, dependencies: uvrdma_dep)
executable('timer_ticks', 'timer_ticks.cpp', kwargs: apart, dependencies: uvrdma_dep)
executable('call_rate', 'call_rate.cpp', kwargs: apart, dependencies: uvrdma_dep)
executable('crowd', 'crowd.cpp', kwargs: apart, dependencies: uvrdma_dep)
executable('socket_peer', 'socket_peer.cpp', kwargs: apart, dependencies: libuv)
openssl_of_peer = dependency('openssl', version: '>=3', required: false, include_type: 'system')
if openssl_of_peer.found()
  executable('tls_peer', 'tls_peer.cpp', kwargs: apart, dependencies: [libuv, openssl_of_peer])
endif
libfabric = dependency('libfabric', required: false, include_type: 'system')
if libfabric.found()
  executable('fabric_stream', 'fabric_stream.cpp', kwargs: apart, dependencies: libfabric)
endif
if has_verbs
  shared_module(
    'round_trip_counter',
    'round_trip_counter.cpp',
    kwargs: apart,
    name_prefix: '',
    gnu_symbol_visibility: 'default',
    dependencies: [ibverbs.partial_dependency(compile_args: true, includes: true), dependency('dl')],
  )
endif
