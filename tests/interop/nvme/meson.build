nvme_tests = executable(
  'nvme_tests',
  'capsules.cpp',
  'durability_test.cpp',
  'host_rig.cpp',
  'limits_test.cpp',
  'malformed_test.cpp',
  'random_test.cpp',
  'serving_test.cpp',
  dependencies: [test_support, uvrdma_dep],
  override_options: quick_to_compile,
)
test('NVMe target', nvme_tests, suite: 'software', depends: nvme_target, timeout: 600)

real_peer_needs += [nvme_target, import('fs').copyfile('attach-from-linux')]
real_peer_commands += {
  'NVMe host of Linux': [
    'bash tests/interop/nvme/attach-from-linux $RDMA_LAB_ROCE',
    'bash tests/interop/nvme/attach-from-linux $RDMA_LAB_IWARP',
  ],
}
