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
add_test_setup('quick', exclude_suites: ['lab-core', 'lab', 'lab-sanitized', 'endurance', 'long', 'lossy', 'pytorch'], is_default: true)
add_test_setup('all')

# From Clang 22 on, doctest would number the tests by their lines, and those of one unit would clash.
number_tests_in_turn = ['-DDOCTEST_COUNTER=__COUNTER__', cpp.get_supported_arguments('-Wno-c2y-extensions')]
test_headers = declare_dependency(
  dependencies: [doctest, libuv, sockets, threads],
  include_directories: [include_directories('.'), public_include],
  compile_args: ['-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS', number_tests_in_turn],
)
linux_support = files(
  'support/cable.cpp',
  'support/own_process.cpp',
  'support/process.cpp',
  'support/raw_peer.cpp',
  'support/wire.cpp',
)
support_library = static_library(
  'test_support',
  'support/child.cpp',
  'support/crowd.cpp',
  'support/data.cpp',
  'support/main.cpp',
  'support/rig.cpp',
  is_windows ? [] : linux_support,
  dependencies: test_headers,
)
test_support = declare_dependency(dependencies: test_headers, link_with: support_library)
# Test bodies compile several times faster like this. What must run fast is in support/.
quick_to_compile = 'optimization=0'

behaviour_on_linux = files(
  'behaviour/forks_test.cpp',
  'behaviour/frozen_server_test.cpp',
  'behaviour/names_test.cpp',
  'behaviour/posix_test.cpp',
  'behaviour/silence_test.cpp',
)
behaviour = executable(
  'behaviour_tests',
  'behaviour/arrivals_test.cpp',
  'behaviour/atomics_test.cpp',
  'behaviour/batches_test.cpp',
  'behaviour/budget_test.cpp',
  'behaviour/c_api_test.cpp',
  'behaviour/c_calls_test.cpp',
  'behaviour/c_connecting_test.cpp',
  'behaviour/c_data_test.cpp',
  'behaviour/c_ending_test.cpp',
  'behaviour/c_queue_test.cpp',
  'behaviour/c_stream_test.cpp',
  'behaviour/call_endings_test.cpp',
  'behaviour/call_limits_test.cpp',
  'behaviour/call_order_test.cpp',
  'behaviour/callbacks_test.cpp',
  'behaviour/calls_test.cpp',
  'behaviour/closing_test.cpp',
  'behaviour/connecting_test.cpp',
  'behaviour/coroutine_arguments_test.cpp',
  'behaviour/coroutine_failures_test.cpp',
  'behaviour/coroutine_leftovers_test.cpp',
  'behaviour/coroutine_queue_test.cpp',
  'behaviour/coroutine_waiting_test.cpp',
  'behaviour/coroutines_test.cpp',
  'behaviour/early_keys_test.cpp',
  'behaviour/errors_test.cpp',
  'behaviour/failure_test.cpp',
  'behaviour/fairness_test.cpp',
  'behaviour/gather_test.cpp',
  'behaviour/host_test.cpp',
  'behaviour/limits_test.cpp',
  'behaviour/load_test.cpp',
  'behaviour/log_test.cpp',
  'behaviour/loop_test.cpp',
  'behaviour/messages_test.cpp',
  'behaviour/multicast_test.cpp',
  'behaviour/one_sided_test.cpp',
  'behaviour/order_test.cpp',
  'behaviour/ownership_test.cpp',
  'behaviour/plain_test.cpp',
  'behaviour/protection_test.cpp',
  'behaviour/queue_test.cpp',
  'behaviour/recv_into_test.cpp',
  'behaviour/redial_test.cpp',
  'behaviour/references_test.cpp',
  'behaviour/samples_test.cpp',
  'behaviour/secret_test.cpp',
  'behaviour/session_view_test.cpp',
  'behaviour/sharing_test.cpp',
  'behaviour/stream_test.cpp',
  'behaviour/tenants_test.cpp',
  'behaviour/threads_test.cpp',
  'behaviour/timer_test.cpp',
  is_windows ? 'behaviour/windows_test.cpp' : behaviour_on_linux,
  dependencies: [test_support, uvrdma_dep],
  override_options: quick_to_compile,
)
peer = executable(
  'peer',
  'support/data.cpp',
  'support/peer.cpp',
  is_windows ? [] : 'support/process.cpp',
  dependencies: [test_headers, uvrdma_dep],
)
behaviour_needs = [samples, peer]
test('behaviour', behaviour, suite: 'software', depends: behaviour_needs, timeout: 600)
test('behaviour with CRC', behaviour, env: {'TEST_CRC': '1'}, suite: 'software', depends: behaviour_needs, timeout: 600)
test('threads', behaviour, args: '--test-case=*thread*', suite: 'threads', timeout: 600)
test_secret = 'a-secret-for-the-tests'
with_secret = {'env': {'TEST_SECRET': test_secret}, 'timeout': 600}
test('behaviour with a secret', behaviour, suite: 'software', depends: behaviour_needs, kwargs: with_secret)
test('threads with a secret', behaviour, args: '--test-case=*thread*', suite: 'threads', kwargs: with_secret)
# What the way of opening a connection can affect, and a little data.
opening_files = []
foreach name : [
  'c_connecting',
  'closing',
  'connecting',
  'early_keys',
  'failure',
  'forks',
  'limits',
  'messages',
  'names',
  'one_sided',
  'secret',
  'sharing',
  'tenants',
  'threads',
]
  opening_files += f'*/@name@_test.cpp'
endforeach
on_shared_memory = {'env': {'TEST_SHARED_MEMORY': '1'}, 'timeout': 600}
if not is_windows
  test('behaviour on shared memory', behaviour, suite: 'software', depends: behaviour_needs, kwargs: on_shared_memory)
  test('threads on shared memory', behaviour, args: '--test-case=*thread*', suite: 'threads', kwargs: on_shared_memory)
  test(
    'opening with a secret on shared memory',
    behaviour,
    args: '--source-file=' + ','.join(opening_files),
    env: on_shared_memory['env'] + with_secret['env'],
    suite: 'software',
    depends: behaviour_needs,
    timeout: 600,
  )
endif

clients = find_program('clients/test_clients.py')
if is_windows
  # The servers are those of the Linux build.
  folders = [meson.project_source_root() / 'build', 'windows', meson.project_build_root()]
  test('Windows client', clients, args: folders, depends: [samples, tool], suite: 'clients', timeout: 600)
  subdir_done()
endif

foreach name : ['lua', 'node']
  test(
    name,
    find_program('clients/test_hosts.py'),
    args: [meson.project_build_root(), name],
    depends: [samples, tool, has_node ? [node_addon, node_scripts] : []],
    suite: 'clients',
    timeout: 600,
  )
endforeach

client_needs = [samples]
if has_csharp
  client_needs += csharp_sample
  client_needs += custom_target(
    input: [csharp_binding[0], 'clients/BindingTest.cs'],
    output: 'BindingTest.exe',
    command: [csharp, '-out:@OUTPUT@', '-reference:@INPUT0@', '@INPUT1@'],
  )
  # It holds the binding's sources, because some tests reach below the public API.
  client_needs += custom_target(
    input: [
      csharp_sources,
      'clients/CancellationTests.cs',
      'clients/Fixtures.cs',
      'clients/HeaderTests.cs',
      'clients/InboxTests.cs',
      'clients/ListenerTests.cs',
      'clients/MemoryTests.cs',
      'clients/OptionsTests.cs',
      'clients/QueueTests.cs',
      'clients/Suite.cs',
      'docs/Examples.cs',
    ],
    output: 'Suite.exe',
    command: [csharp_with_memory, '-unsafe', '-out:@OUTPUT@', '@INPUT@'],
  )
endif
foreach language : ['c', 'csharp']
  test(language, clients, args: [meson.project_build_root(), language], depends: client_needs, suite: 'clients', timeout: 600)
endforeach

# For the tests that reach below the public API.
internals = declare_dependency(
  link_with: static_library('internals', objects: library_objects),
  include_directories: [public_include, private_include],
  dependencies: private_dependencies,
)
unit = executable(
  'unit_tests',
  'unit/address_test.cpp',
  'unit/budget_test.cpp',
  'unit/c_options_test.cpp',
  'unit/formats_test.cpp',
  'unit/invitation_test.cpp',
  'unit/local_socket_test.cpp',
  'unit/mapping_test.cpp',
  'unit/no_device_test.cpp',
  'unit/pool_test.cpp',
  'unit/proof_test.cpp',
  'unit/redial_test.cpp',
  'unit/stream_test.cpp',
  'unit/timer_test.cpp',
  'unit/uncached_copy_test.cpp',
  'fuzz/stream_reader.cpp',
  dependencies: [test_support, internals],
  link_args: '-Wl,--wrap=sysconf',
  override_options: quick_to_compile,
)
test('unit', unit, suite: 'software', timeout: 600)

endurance = executable(
  'endurance_tests',
  'endurance/allocation_test.cpp',
  'endurance/bounds_test.cpp',
  'endurance/cable_test.cpp',
  'endurance/huge_test.cpp',
  'endurance/scale_test.cpp',
  'endurance/timeouts_test.cpp',
  dependencies: [test_support, uvrdma_dep],
  override_options: quick_to_compile,
)
in_own_network = find_program('in-own-network')
test('allocation', endurance, args: '--source-file=*allocation*', suite: 'endurance', timeout: 900)
test('bounds', in_own_network, args: [endurance, '--source-file=*bounds*'], suite: 'endurance', depends: peer, timeout: 900)
# Its connections use up half of the ports, which the tests beside it need.
test('scale', in_own_network, args: [endurance, '--source-file=*scale*'], suite: 'endurance', depends: peer, timeout: 900)
test('timeouts', endurance, args: '--source-file=*timeouts*', suite: 'endurance', timeout: 900)
test('huge', endurance, args: '--source-file=*huge*', suite: 'long', timeout: 900)
test('cable', in_own_network, args: [endurance, '--source-file=*cable*'], suite: 'endurance', timeout: 900)

test('allocation on shared memory', endurance, args: '--source-file=*allocation*', suite: 'endurance', kwargs: on_shared_memory)
test(
  'cycles on shared memory',
  in_own_network,
  args: [endurance, '--test-case=*cycles of connect*'],
  suite: 'endurance',
  kwargs: on_shared_memory,
)

subdir('shared_memory')
subdir('encryption')
subdir('strangers')
subdir('connecting')
subdir('paths')

wire = executable(
  'wire_tests',
  'interop/adapter_mpa_test.cpp',
  'interop/calls_test.cpp',
  'interop/checksums_test.cpp',
  'interop/framed_test.cpp',
  'interop/mpa_test.cpp',
  'interop/nudging_test.cpp',
  'interop/rdmap_test.cpp',
  'interop/refund_test.cpp',
  dependencies: [test_support, uvrdma_dep],
  override_options: quick_to_compile,
)
test('wire', in_own_network, args: wire, suite: 'software', timeout: 600)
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
tool_needs = [tool, samples]
foreach name : ['harness', 'test_bench', 'test_cat', 'test_check', 'test_command_line', 'test_cp', 'test_default_port', 'test_forward', 'test_messages', 'test_rsync', 'test_secret', 'test_shared_memory']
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
  'simulation/heap.cpp',
  'simulation/main.cpp',
  'simulation/model/call_model.cpp',
  'simulation/model/queue_model.cpp',
  'simulation/moves/calling.cpp',
  'simulation/moves/messages.cpp',
  'simulation/moves/operations.cpp',
  'simulation/moves/payloads.cpp',
  'simulation/moves/remote_memory.cpp',
  'simulation/moves/serving.cpp',
  'simulation/network.cpp',
  'simulation/side.cpp',
  'simulation/simulated_link.cpp',
  'simulation/virtual_loop.cpp',
  'support/data.cpp',
  dependencies: [test_headers, internals],
  link_args: '-Wl,--wrap=malloc,--wrap=free',
)
test('simulation', simulation, args: ['1', '3000'], suite: 'software', timeout: 600)
test('simulation of a call that finds no memory', simulation, args: ['223', '1'], suite: 'software')
test('simulation of a callback behind an unreferenced abort', simulation, args: ['55641', '1'], suite: 'software')
test('simulation of unread messages that do not fit the budget', simulation, args: ['8677', '1'], suite: 'software')
test('simulation notices a missing receive', simulation, args: ['1', '3000', '--steal-receive'], suite: 'software')

subdir('python')
subdir('bench')
if get_option('fuzz')
  subdir('fuzz')
endif

subdir('docs')
subdir('slips')

test('structure', find_program('structure/check_structure.py'), suite: 'structure')
# These two read the shared library.
if get_option('default_library') != 'static'
  test('C counterparts', find_program('structure/check_c_counterparts.py'), args: libuvrdma, suite: 'structure', timeout: 120)
  test('versions', find_program('structure/check_versions.py'), args: [meson.project_version(), libuvrdma], suite: 'structure')
endif
test('options in Python', find_program('structure/check_python_options.py'), suite: 'structure')

if doxygen.found()
  test('every declaration is documented', doxygen, args: doxyfile, suite: 'docs')
endif

# Three folders under interop/ add the commands that pair one of our programs with one that others wrote.
real_peer_commands = {}
real_peer_needs = []
subdir('interop/nvme')

if not has_verbs
  subdir_done()
endif

# The rest runs in the lab.
bare_verbs = declare_dependency(
  link_with: static_library('bare_verbs', 'support/bare_verbs.cpp', dependencies: [ibverbs, rdmacm]),
  dependencies: [ibverbs, rdmacm],
)
adapter_shim = shared_library(
  'adapter_shim',
  'adapters/shim/addresses.cpp',
  'adapters/shim/connection.cpp',
  'adapters/shim/device.cpp',
  'adapters/shim/queues.cpp',
  name_prefix: '',
  dependencies: [ibverbs, rdmacm],
  override_options: quick_to_compile,
)
devices = executable(
  'device_tests',
  'devices/checksums_test.cpp',
  'devices/choice_test.cpp',
  'devices/client_port_test.cpp',
  'devices/crowd_test.cpp',
  'devices/descriptors_test.cpp',
  'devices/escape_hatch_test.cpp',
  'devices/flushed_test.cpp',
  'devices/foreign_peer_test.cpp',
  'devices/immediate_test.cpp',
  'devices/info_test.cpp',
  'devices/keep_alive_test.cpp',
  'devices/locked_memory_test.cpp',
  'devices/multicast_test.cpp',
  'devices/nudging_test.cpp',
  'devices/reach_test.cpp',
  'devices/registration_test.cpp',
  'devices/registrations.cpp',
  'devices/removal_test.cpp',
  'devices/siw_faults_test.cpp',
  'devices/staging_test.cpp',
  'interop/rdma_core_test.cpp',
  dependencies: [test_support, uvrdma_dep, bare_verbs],
  override_options: quick_to_compile,
)
deployments = executable(
  'deployment_tests',
  'deployment/addresses_test.cpp',
  'deployment/arrival_test.cpp',
  'deployment/causes_test.cpp',
  'deployment/last_device_test.cpp',
  'deployment/process_test.cpp',
  'deployment/upkeep_test.cpp',
  dependencies: [test_support, uvrdma_dep, ibverbs],
  override_options: quick_to_compile,
)
adapters = executable(
  'adapter_tests',
  'adapters/cures_test.cpp',
  'adapters/faults_test.cpp',
  'adapters/habits_test.cpp',
  'adapters/in_place_test.cpp',
  'adapters/reads_test.cpp',
  link_with: adapter_shim,
  dependencies: [test_support, uvrdma_dep, bare_verbs],
  override_options: quick_to_compile,
)
lossy = executable(
  'lossy_tests',
  'lossy/lossy_test.cpp',
  dependencies: [test_support, uvrdma_dep, bare_verbs],
  override_options: quick_to_compile,
)
reload = executable('reload', 'deployment/reload.cpp', include_directories: public_include, dependencies: libuv)
lab_helpers = [
  shared_module('slow_leave', 'devices/slow_leave.cpp', name_prefix: '', dependencies: rdmacm),
  import('fs').copyfile('adapters/run-profiles'),
]

subdir('interop/dtest')
subdir('interop/rsocket')

subdir('lab')
