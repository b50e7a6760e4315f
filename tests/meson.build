# Debian's doctest has no pkg-config file, and needs none.
if cpp.has_header('doctest/doctest.h')
  doctest = declare_dependency()
else
  doctest = dependency('doctest', required: get_option('tests'), include_type: 'system')
endif
if not doctest.found()
  subdir_done()
endif

test_support = declare_dependency(
  dependencies: [doctest, libuv, threads],
  include_directories: [include_directories('.'), public_include],
  compile_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
)
support_library = static_library(
  'test_support',
  'support/data.cpp',
  'support/main.cpp',
  'support/process.cpp',
  'support/rig.cpp',
  dependencies: test_support,
)
# Test bodies compile several times faster like this. What must run fast is in support/.
unoptimized = ['optimization=0']

behaviour = executable(
  'behaviour_tests',
  'behaviour/callbacks_test.cpp',
  'behaviour/closing_test.cpp',
  'behaviour/connecting_test.cpp',
  'behaviour/errors_test.cpp',
  'behaviour/load_test.cpp',
  'behaviour/loop_test.cpp',
  'behaviour/messages_test.cpp',
  'behaviour/one_sided_test.cpp',
  'behaviour/plain_test.cpp',
  'behaviour/protection_test.cpp',
  'behaviour/threads_test.cpp',
  dependencies: [test_support, uvrdma_dep],
  link_with: support_library,
  override_options: unoptimized,
)
test('behaviour', behaviour, timeout: 600)
test('behaviour with CRC', behaviour, env: {'TEST_CRC': '1'}, timeout: 600)
