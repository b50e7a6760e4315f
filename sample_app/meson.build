samples = []
foreach name : [
  'coro_client',
  'echo_client',
  'echo_server',
  'key_value',
  'memory_client',
  'memory_server',
  'multicast',
  'reconnect_client',
  'rping_peer',
]
  samples += executable(name, name + '.cpp', dependencies: uvrdma_dep)
endforeach

subdir('tool')
