# Each test here is one boot of the lab, which runs its commands in turn from the build folder.

as_user = 'prlimit --memlock=8388608 setpriv --reuid 65534 --regid 65534 --clear-groups'
# The crowd locks up to 4 MiB of this.
in_crowd = 'prlimit --memlock=12582912 setpriv --reuid 65534 --regid 65534 --clear-groups env TEST_CROWD=1'
on_rxe = 'env TEST_HOST=192.0.2.1 TEST_HOST6=fd00:1::1'
on_siw = 'env TEST_HOST=198.51.100.1 TEST_HOST6=fd00:2::1'
on_verbs = 'TEST_SERVER=verbs TEST_CLIENT=verbs'
behave = 'tests/behaviour_tests'
strangers_tests = 'tests/strangers/stranger_tests'
endure = 'tests/endurance_tests'
test_tool = '/usr/bin/python3 ' + ' '.join(tool_tests)
# The parts of the behaviour suite whose bytes a CRC covers in different ways.
data_only = '--source-file="*/messages_test.cpp,*/one_sided_test.cpp,*/plain_test.cpp,*/protection_test.cpp,*/recv_into_test.cpp"'
core_files = []
foreach name : 'atomics calls closing connecting messages one_sided plain protection recv_into samples secret stream'.split()
  core_files += f'*/@name@_test.cpp'
endforeach
core_only = '--source-file="' + ','.join(core_files) + '"'
opening_with_secret = f'TEST_SECRET=@test_secret@ @behave@ --source-file="' + ','.join(opening_files) + '"'
# With a secret, a side that is forced to software refuses an iWARP adapter.
no_secrets = '--test-suite-exclude=secret'

boots = {
  'lab-core': {
    'core on devices': [
      f'@as_user@ sample_app/tool/uvrdma check --transport verbs',
      f'@as_user@ @on_rxe@ @on_verbs@ @behave@ @core_only@',
      f'@as_user@ @on_siw@ @on_verbs@ @behave@ @core_only@',
      f'@as_user@ @on_rxe@ @on_verbs@ tests/docs/recipe_tests',
      f'@as_user@ @on_siw@ @on_verbs@ tests/docs/recipe_tests',
    ],
  },
  'lab': real_peer_commands + {
    'adapter profiles': ['bash tests/run-profiles'],
    'devices': [
      'grep -x 256 /proc/sys/kernel/random/entropy_avail', # seeded at boot; rdma-lab says why that matters
      'tests/device_tests --source-file-exclude="*/crowd_test.cpp"',
      'tests/shared_memory/shared_memory_tests --source-file="*/limits_test.cpp,*/users_test.cpp"',
      'tests/adapter_tests --source-file="*/faults_test.cpp,*/reads_test.cpp"',
      f'@on_rxe@ @on_verbs@ @endure@ --source-file="*/cable_test.cpp"',
      f'@on_siw@ @on_verbs@ @endure@ --source-file="*/cable_test.cpp"',
    ],
    'messages in place': ['tests/adapter_tests --source-file="*/in_place_test.cpp"'],
    'crowds': ['tests/device_tests --source-file="*/crowd_test.cpp"'],
    'small queues on rxe': [f'@in_crowd@ @on_rxe@ @on_verbs@ @behave@'],
    'small queues on siw': [f'@in_crowd@ @on_siw@ @on_verbs@ @behave@'],
    'strangers on devices': [
      f'@on_rxe@ @on_verbs@ @strangers_tests@ --test-suite-exclude=tcp',
      f'@as_user@ @on_siw@ @on_verbs@ @strangers_tests@ --source-file-exclude="*/stalling_test.cpp"',
      f'@as_user@ @on_rxe@ @on_verbs@ @opening_with_secret@',
      f'@as_user@ @on_siw@ @on_verbs@ @opening_with_secret@',
    ],
    'two hosts': ['tests/paths/path_tests --test-suite-exclude=host'],
    'software to siw': [
      f'@as_user@ @on_siw@ TEST_SERVER=verbs @behave@ @no_secrets@',
      f'@as_user@ @on_siw@ TEST_SERVER=verbs TEST_CRC=1 @behave@ @data_only@',
    ],
    'siw to software': [
      f'@as_user@ @on_siw@ TEST_CLIENT=verbs @behave@ @no_secrets@',
      f'@as_user@ @on_siw@ TEST_CLIENT=verbs TEST_CRC=1 @behave@ @data_only@',
    ],
    # The tool sees no difference between the devices, so each of its commands gets one.
    'tool on devices': [
      f'@as_user@ @on_rxe@ @test_tool@ -k CopyTest -k BenchTest -k CheckTest -k ping_checks -k info_says',
      f'@as_user@ @on_siw@ @test_tool@ -k CatTest -k ForwardTest -k RsyncTest -k against_a_listener',
    ],
  },
  # tests/run takes these from the build with AddressSanitizer, if it makes one.
  'lab-sanitized': {
    'deployments': [
      'tests/deployment_tests --source-file="*/last_device_test.cpp"',
      'tests/deployment_tests --source-file-exclude="*/last_device_test.cpp"',
    ],
    'behaviour on rxe': [f'@as_user@ @on_rxe@ @on_verbs@ @behave@'],
    'behaviour on siw': [f'@as_user@ @on_siw@ @on_verbs@ @behave@'],
  },
  'long': {
    'endurance on rxe': [f'@on_rxe@ @on_verbs@ @endure@ --source-file-exclude="*huge*"'],
    'endurance on siw': [f'@on_siw@ @on_verbs@ @endure@ --source-file-exclude="*huge*"'],
    'tool on rxe': [f'@as_user@ @on_rxe@ @test_tool@'],
    'tool on siw': [f'@as_user@ @on_siw@ @test_tool@'],
    'software to siw with CRC': [f'@as_user@ @on_siw@ TEST_CRC=1 TEST_SERVER=verbs @behave@ @no_secrets@'],
    'siw to software with CRC': [f'@as_user@ @on_siw@ TEST_CRC=1 TEST_CLIENT=verbs @behave@ @no_secrets@'],
  },
  'lossy': {'3% packet loss on rxe': ['tests/lossy_tests']},
}

if has_python_tests
  test_python = f'@on_verbs@ @python_variables@ /usr/bin/python3 ' + ' '.join(python_tests)
  boots += {
    'lab': boots['lab'] + {'Python on rxe': [f'@as_user@ @on_rxe@ @test_python@']},
    'long': boots['long'] + {'Python on siw': [f'@as_user@ @on_siw@ @test_python@']},
  }
endif

needs_of_suite = {
  'lab-core': [behaviour, behaviour_needs, tool, recipes],
  'lab': [
    [behaviour, behaviour_needs, endurance, shared_memory, strangers, devices, adapters, adapter_shim, paths, far_server],
    [lab_helpers, tool_needs, real_peer_needs, python_needs],
  ],
  'lab-sanitized': [behaviour, behaviour_needs, deployments, reload, far_server],
  'long': [behaviour, behaviour_needs, endurance, tool_needs, python_needs],
  'lossy': lossy,
}

# A second processor nearly doubles what a guest costs to emulate. So only the boots that look for races between a
# program and the kernel have one.
with_two_processors = ['behaviour on rxe', 'behaviour on siw', 'devices', 'endurance on rxe', 'endurance on siw', '3% packet loss on rxe']

foreach suite, named_commands : boots
  foreach name, commands : named_commands
    test(
      name,
      find_program('run-if-possible'),
      args: ['bash', '-c', 'failed=0; ' + ' || failed=1; '.join(commands) + ' || failed=1; exit $failed'],
      env: {'RDMA_LAB_TIMEOUT': '1800', 'RDMA_LAB_CPUS': name in with_two_processors ? '2' : '1'},
      workdir: meson.project_build_root(),
      depends: needs_of_suite[suite],
      suite: suite,
      priority: 1, # before the short tests, which then fill the gaps
      timeout: 2100,
    )
  endforeach
endforeach
