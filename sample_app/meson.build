samples = []
foreach name : [
  'cache_client',
  'cache_server',
  'coro_client',
  'echo_client',
  'echo_server',
  'hello',
  'key_value',
  'memory_client',
  'memory_server',
  'multicast',
  'reconnect_client',
  'rping_peer',
]
  samples += executable(name, name + '.cpp', dependencies: uvrdma_dep)
endforeach

foreach name : ['c_client', 'c_server', 'stream_echo', 'tcp_echo']
  samples += executable(name, name + '.c', dependencies: [uvrdma_dep, sockets])
endforeach

if not is_windows
  subdir('nvme_target')
endif
if has_verbs
  subdir('rsocket')
endif

if has_csharp
  csharp_sample = custom_target(
    input: [csharp_binding[0], 'MemoryClient.cs'],
    output: 'MemoryClient.exe',
    command: [csharp, '-out:@OUTPUT@', '-reference:@INPUT0@', '@INPUT1@'],
    build_by_default: true,
  )
endif

node_headers = '/usr/include/node'
has_node = not is_windows and import('fs').exists(node_headers / 'node_api.h')
if has_node
  subdir('node')
endif

