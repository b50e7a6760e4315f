# Debian's doctest has no pkg-config file, and needs none.
if cpp.has_header('doctest/doctest.h') and 'doctest' not in get_option('force_fallback_for')
  doctest = declare_dependency()
else
  doctest = dependency('doctest', required: get_option('tests'), include_type: 'system')
endif
if not doctest.found()
  subdir_done()
endif

# A bare "meson test" leaves out what takes minutes or gigabytes. "--setup all" has everything.
add_test_setup('quick', exclude_suites: ['lab', 'long'], is_default: true)
add_test_setup('all')

test_headers = declare_dependency(
  dependencies: [doctest, libuv, sockets, threads],
  include_directories: [include_directories('.'), public_include],
  compile_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
)
linux_support = files('support/child_linux.cpp', 'support/process.cpp', 'support/raw_peer.cpp', 'support/wire.cpp')
support_library = static_library(
  'test_support',
  'support/data.cpp',
  'support/main.cpp',
  'support/rig.cpp',
  is_windows ? 'support/child_windows.cpp' : linux_support,
  dependencies: test_headers,
)
test_support = declare_dependency(dependencies: test_headers, link_with: support_library)
# Test bodies compile several times faster like this. What must run fast is in support/.
unoptimized = ['optimization=0']

behaviour = executable(
  'behaviour_tests',
  'behaviour/atomics_test.cpp',
  'behaviour/c_api_test.cpp',
  'behaviour/callbacks_test.cpp',
  'behaviour/closing_test.cpp',
  'behaviour/connecting_test.cpp',
  'behaviour/coroutines_test.cpp',
  'behaviour/errors_test.cpp',
  'behaviour/failure_test.cpp',
  'behaviour/load_test.cpp',
  'behaviour/loop_test.cpp',
  'behaviour/messages_test.cpp',
  'behaviour/multicast_test.cpp',
  'behaviour/one_sided_test.cpp',
  'behaviour/plain_test.cpp',
  'behaviour/protection_test.cpp',
  'behaviour/samples_test.cpp',
  'behaviour/stream_test.cpp',
  'behaviour/threads_test.cpp',
  is_windows ? [] : 'behaviour/posix_test.cpp',
  dependencies: [test_support, uvrdma_dep],
  override_options: unoptimized,
)
peer = executable('peer', 'support/peer.cpp', dependencies: [test_support, uvrdma_dep])
behaviour_needs = [samples, peer]
test('behaviour', behaviour, suite: 'software', depends: behaviour_needs, timeout: 600)
test('behaviour with CRC', behaviour, env: {'TEST_CRC': '1'}, suite: 'software', depends: behaviour_needs, timeout: 600)
test('threads', behaviour, args: '--test-case=*thread*', suite: 'threads', timeout: 600)

clients = find_program('clients/test_clients.py')
if is_windows
  # The servers are those of the Linux build.
  folders = [meson.project_source_root() / 'build', 'windows', meson.project_build_root()]
  test('Windows client', clients, args: folders, depends: [samples, tool], suite: 'clients', timeout: 600)
  subdir_done()
endif

client_needs = [samples, has_node ? [node_addon, node_client] : []]
if has_csharp
  client_needs += csharp_sample
  client_needs += custom_target(
    input: [csharp_binding[0], 'clients/BindingTest.cs'],
    output: 'BindingTest.exe',
    command: [csharp, '-out:@OUTPUT@', '-reference:@INPUT0@', '@INPUT1@'],
  )
endif
foreach language : ['c', 'csharp', 'node']
  test(language, clients, args: [meson.project_build_root(), language], depends: client_needs, suite: 'clients', timeout: 600)
endforeach

# For the tests that reach below the public API.
internals = declare_dependency(
  link_with: static_library('internals', objects: libuvrdma.extract_all_objects(recursive: true)),
  include_directories: [public_include, private_include],
  dependencies: private_dependencies,
)
unit = executable(
  'unit_tests',
  'unit/address_test.cpp',
  'unit/formats_test.cpp',
  'unit/no_device_test.cpp',
  'unit/stream_test.cpp',
  'fuzz/stream_reader.cpp',
  dependencies: [test_support, internals],
  override_options: unoptimized,
)
test('unit', unit, suite: 'software', timeout: 600)

endurance = executable(
  'endurance_tests',
  'endurance/allocation_test.cpp',
  'endurance/cable_test.cpp',
  'endurance/huge_test.cpp',
  'endurance/scale_test.cpp',
  dependencies: [test_support, uvrdma_dep],
  override_options: unoptimized,
)
in_own_network = find_program('in-own-network')
test('allocation', endurance, args: '--source-file=*allocation*', suite: 'long', timeout: 900)
# Its connections use up half of the ports, which the tests beside it need.
test('scale', in_own_network, args: [endurance, '--source-file=*scale*'], suite: 'long', depends: peer, timeout: 900)
test('huge', endurance, args: '--source-file=*huge*', suite: 'long', timeout: 900)
test('cable', in_own_network, args: [endurance, '--source-file=*cable*'], suite: 'long', timeout: 900)

wire = executable(
  'wire_tests',
  'interop/framed_test.cpp',
  'interop/mpa_test.cpp',
  'interop/rdmap_test.cpp',
  dependencies: [test_support, uvrdma_dep],
  override_options: unoptimized,
)
test('wire', wire, suite: 'software', timeout: 600)
test(
  'tshark',
  find_program('interop/tshark_test.py'),
  args: [
    meson.current_build_dir() / '../sample_app',
    executable('atomic_client', 'interop/atomic_client.cpp', dependencies: uvrdma_dep),
  ],
  depends: samples,
  suite: 'interop',
  timeout: 600,
)

# The lab sees only the build folder.
tool_needs = [tool]
foreach name : ['harness', 'test_bench', 'test_cat', 'test_command_line', 'test_cp', 'test_forward']
  tool_needs += import('fs').copyfile('tool' / name + '.py')
endforeach
tool_tests = ['-B', '-m', 'unittest', 'discover', '--verbose', '--start-directory', 'tests']
test(
  'tool',
  find_program('python3'),
  args: tool_tests,
  workdir: meson.project_build_root(),
  depends: tool_needs,
  suite: 'tool',
  timeout: 900,
)

simulation = executable(
  'simulation_tests',
  'simulation/actor.cpp',
  'simulation/main.cpp',
  'simulation/network.cpp',
  'simulation/simulated_link.cpp',
  'simulation/virtual_loop.cpp',
  'support/data.cpp',
  dependencies: [test_headers, internals],
)
test('simulation', simulation, args: ['1', '5000'], suite: 'software', timeout: 600)
test('simulation notices a missing receive', simulation, args: ['1', '5000', '--steal-receive'], suite: 'software')

subdir('bench')
if get_option('fuzz')
  subdir('fuzz')
endif

static_library('manual_examples', 'docs/examples.cpp', dependencies: uvrdma_dep, override_options: unoptimized)
foreach name : ['check_excerpts', 'check_sample_size']
  test(name, find_program('docs' / name + '.py'), suite: 'docs')
endforeach

if doxygen.found()
  test('every declaration is documented', doxygen, args: doxyfile, suite: 'docs')
endif

if not has_verbs
  subdir_done()
endif

devices = executable(
  'device_tests',
  'devices/choice_test.cpp',
  'devices/escape_hatch_test.cpp',
  'devices/info_test.cpp',
  'devices/keep_alive_test.cpp',
  'devices/locked_memory_test.cpp',
  'devices/multicast_test.cpp',
  'devices/removal_test.cpp',
  'interop/rdma_core_test.cpp',
  dependencies: [test_support, uvrdma_dep, ibverbs, rdmacm],
  override_options: unoptimized,
)

slow_leave = shared_module('slow_leave', 'devices/slow_leave.cpp', name_prefix: '', dependencies: rdmacm)

# Each of these is one boot of the lab.
ordinary_user = 'prlimit --memlock=8388608 setpriv --reuid 65534 --regid 65534 --clear-groups'.split()
on_rxe = ['env', 'TEST_HOST=192.0.2.1', 'TEST_HOST6=fd00:1::1']
on_siw = ['env', 'TEST_HOST=198.51.100.1', 'TEST_HOST6=fd00:2::1']
lab_runs = {
  'devices': [devices],
  'behaviour on rxe': [ordinary_user, on_rxe, 'TEST_SERVER=verbs', 'TEST_CLIENT=verbs', behaviour],
  'behaviour on siw': [ordinary_user, on_siw, 'TEST_SERVER=verbs', 'TEST_CLIENT=verbs', behaviour],
  'endurance on rxe': [on_rxe, 'TEST_SERVER=verbs', 'TEST_CLIENT=verbs', endurance, '--source-file-exclude=*huge*'],
  'endurance on siw': [on_siw, 'TEST_SERVER=verbs', 'TEST_CLIENT=verbs', endurance, '--source-file-exclude=*huge*'],
  'tool on rxe': [ordinary_user, on_rxe, '/usr/bin/python3', tool_tests],
  'tool on siw': [ordinary_user, on_siw, '/usr/bin/python3', tool_tests],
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
    depends: [behaviour_needs, slow_leave, tool_needs],
    suite: 'lab',
    timeout: 1800,
  )
endforeach
