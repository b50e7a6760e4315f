# Debian's doctest has no pkg-config file, and needs none.
if cpp.has_header('doctest/doctest.h') and 'doctest' not in get_option('force_fallback_for')
  doctest = declare_dependency()
else
  doctest = dependency('doctest', required: get_option('tests'), include_type: 'system')
endif
if not doctest.found()
  subdir_done()
endif

test_headers = declare_dependency(
  dependencies: [doctest, libuv, threads],
  include_directories: [include_directories('.'), public_include],
  compile_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
)
support_library = static_library(
  'test_support',
  'support/child.cpp',
  'support/data.cpp',
  'support/main.cpp',
  'support/process.cpp',
  'support/raw_peer.cpp',
  'support/rig.cpp',
  'support/wire.cpp',
  dependencies: test_headers,
)
test_support = declare_dependency(dependencies: test_headers, link_with: support_library)
# For the tests that reach below the public API.
internals = declare_dependency(
  link_with: static_library('internals', objects: libuvrdma.extract_all_objects(recursive: true)),
  include_directories: [public_include, private_include],
  dependencies: private_dependencies,
)
# Test bodies compile several times faster like this. What must run fast is in support/.
unoptimized = ['optimization=0']

unit = executable(
  'unit_tests',
  'unit/address_test.cpp',
  'unit/formats_test.cpp',
  'unit/no_device_test.cpp',
  dependencies: [test_support, internals],
  override_options: unoptimized,
)
test('unit', unit, suite: 'software', timeout: 600)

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
  'behaviour/samples_test.cpp',
  'behaviour/threads_test.cpp',
  dependencies: [test_support, uvrdma_dep],
  override_options: unoptimized,
)
behaviour_needs = samples
test('behaviour', behaviour, suite: 'software', depends: behaviour_needs, timeout: 600)
test('behaviour with CRC', behaviour, env: {'TEST_CRC': '1'}, suite: 'software', depends: behaviour_needs, timeout: 600)
test('threads', behaviour, args: '--test-case=*thread*', suite: 'threads', timeout: 600)

wire = executable(
  'wire_tests',
  'interop/mpa_test.cpp',
  'interop/rdmap_test.cpp',
  dependencies: [test_support, uvrdma_dep],
  override_options: unoptimized,
)
test('wire', wire, suite: 'software', timeout: 600)
test(
  'tshark',
  find_program('interop/tshark_test.py'),
  args: meson.current_build_dir() / '../sample_app',
  depends: samples,
  suite: 'interop',
  timeout: 600,
)

foreach name : ['check_excerpts', 'check_sample_size']
  test(name, find_program('docs' / name + '.py'), suite: 'docs')
endforeach

if not has_verbs
  subdir_done()
endif

devices = executable(
  'device_tests',
  'devices/choice_test.cpp',
  'devices/escape_hatch_test.cpp',
  'interop/rdma_core_test.cpp',
  dependencies: [test_support, uvrdma_dep, ibverbs, rdmacm],
  override_options: unoptimized,
)

# Each of these is one boot of the lab.
ordinary_user = 'prlimit --memlock=8388608 setpriv --reuid 65534 --regid 65534 --clear-groups'.split()
on_rxe = ['env', 'TEST_HOST=192.0.2.1', 'TEST_HOST6=fd00:1::1']
on_siw = ['env', 'TEST_HOST=198.51.100.1', 'TEST_HOST6=fd00:2::1']
lab_runs = {
  'devices': [devices],
  'behaviour on rxe': [ordinary_user, on_rxe, 'TEST_SERVER=verbs', 'TEST_CLIENT=verbs', behaviour],
  'behaviour on siw': [ordinary_user, on_siw, 'TEST_SERVER=verbs', 'TEST_CLIENT=verbs', behaviour],
  'software to siw': [ordinary_user, on_siw, 'TEST_SERVER=verbs', behaviour],
  'siw to software': [ordinary_user, on_siw, 'TEST_CLIENT=verbs', behaviour],
  'software to siw with CRC': [ordinary_user, on_siw, 'TEST_CRC=1', 'TEST_SERVER=verbs', behaviour],
  'siw to software with CRC': [ordinary_user, on_siw, 'TEST_CRC=1', 'TEST_CLIENT=verbs', behaviour],
}
foreach name, command : lab_runs
  test(
    name,
    find_program('lab/run-if-possible'),
    args: command,
    env: {'RDMA_LAB_TIMEOUT': '1500'},
    workdir: meson.project_build_root(),
    depends: behaviour_needs,
    suite: 'lab',
    timeout: 1800,
  )
endforeach
