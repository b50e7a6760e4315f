rsocket_tests = executable(
  'rsocket_tests',
  'bad_peer_test.cpp',
  'rig.cpp',
  'rsockets_test.cpp',
  'samples_test.cpp',
  'stream_test.cpp',
  dependencies: [test_support, rsocket_dep],
  override_options: quick_to_compile,
)
test(
  'rsocket',
  rsocket_tests,
  args: '--test-suite-exclude=lab',
  suite: 'software',
  depends: rsocket_samples,
  timeout: 600,
)

real_peer_needs += [rsocket_tests, rsocket_samples, executable('socket_program', 'socket_program.cpp')]

# siw has two races in its handshake. A server overlooks bytes that arrive while it accepts, and a client fails if its
# kernel finds bytes behind the MPA reply. Both sides of rsockets send at once. So on siw everything shares one core:
# our programs come first, then the kernel's workers, and the test puts the programs on rsockets last.
rsocket_in_lab = 'TEST_SERVER=verbs TEST_CLIENT=verbs tests/interop/rsocket/rsocket_tests --test-suite=lab,samples'
real_peer_commands += {
  'rsockets': [
    f'env TEST_HOST=192.0.2.1 @rsocket_in_lab@',
    'echo 1 >/sys/devices/virtual/workqueue/cpumask',
    f'taskset 1 chrt --fifo 1 env TEST_HOST=198.51.100.1 @rsocket_in_lab@',
  ],
}
