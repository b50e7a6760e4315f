real_peer_needs += executable(
  'dtest_tests',
  'announcement.cpp',
  'dtest_test.cpp',
  'peer.cpp',
  dependencies: [test_support, uvrdma_dep],
  override_options: quick_to_compile,
)

# dtest's server sends as soon as it has accepted, and siw fails a client whose kernel finds those bytes behind the
# MPA reply. So dtest shares one core with the kernel's workers, and the test gives it the lowest priority.
real_peer_commands += {
  'dtest': ['echo 1 >/sys/devices/virtual/workqueue/cpumask', 'taskset 1 tests/interop/dtest/dtest_tests'],
}
