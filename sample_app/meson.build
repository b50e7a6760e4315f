samples = []
foreach name : ['echo_client', 'echo_server', 'memory_client', 'memory_server', 'reconnect_client', 'rping_peer']
  samples += executable(name, name + '.cpp', dependencies: uvrdma_dep)
endforeach

subdir('tool')
