project(
  'uvrdma',
  ['c', 'cpp'],
  version: '0.3.0',
  license: 'BSD-2-Clause',
  meson_version: '>=1.0.0',
  default_options: [
    'c_std=gnu11',
    'cpp_std=c++20',
    'buildtype=debugoptimized',
    'warning_level=3',
    'b_ndebug=if-release',
    'default_library=both',
    'unity=on',
    'unity_size=15',
  ],
)

cpp = meson.get_compiler('cpp')
add_project_arguments(
  cpp.get_supported_arguments('-Wconversion', '-Wshadow', '-Wold-style-cast', '-Wimplicit-fallthrough'),
  language: 'cpp',
)

if cpp.get_id() == 'gcc' and cpp.version().startswith('12')
  add_project_arguments('-Wno-restrict', language: 'cpp') # GCC bug 105329: it fires inside std::string
endif

if cpp.get_id() == 'gcc' and get_option('unity') != 'off'
  add_project_arguments('-Wno-subobject-linkage', language: 'cpp') # it takes each file of a unit for a header
endif

is_windows = host_machine.system() == 'windows'
if is_windows
  add_project_arguments('-DWIN32_LEAN_AND_MEAN', '-D_WIN32_WINNT=0x0602', language: ['c', 'cpp'])
endif

libuv = dependency('libuv', version: '>=1.44', include_type: 'system')
threads = dependency('threads')
sockets = is_windows ? cpp.find_library('ws2_32') : []
verbs = get_option('verbs').disable_auto_if(is_windows).require(not is_windows, error_message: 'Windows has no verbs')
# Going without verbs on Linux must be asked for, so that nobody gets a slow build by accident.
ibverbs = dependency('libibverbs', required: verbs.disabled() ? verbs : true, include_type: 'system')
rdmacm = dependency('librdmacm', required: verbs.disabled() ? verbs : true, include_type: 'system')
has_verbs = not verbs.disabled()
# libibverbs has a version of its own: rdma-core 35 brought 1.13, with ibv_is_fork_initialized.
if has_verbs and ibverbs.version().version_compare('<1.13')
  error('uvrdma needs rdma-core 35 or later (libibverbs 1.13), and found libibverbs ' + ibverbs.version() +
    '. Upgrade it, or build with -Dverbs=disabled.')
endif

openssl = dependency('openssl', version: '>=3', required: get_option('secret'), include_type: 'system')

mcs = find_program('mcs', required: false, native: true)
has_csharp = mcs.found() and not meson.is_subproject()
csharp = [mcs, '-warn:4', get_option('werror') ? '-warnaserror+' : '-warnaserror-']

has_tool = get_option('tool')
if get_option('tests').enabled() and not has_tool
  error('The tests need the tool. Leave out -Dtests=enabled or -Dtool=false.')
endif

subdir('include')
subdir('lib')
if not meson.is_subproject()
  subdir('sample_app')
  subdir('doc')
  if has_tool
    subdir('sample_app/tool')
  endif
  if has_tool and get_option('tests').allowed()
    subdir('tests')
  endif
endif

summary('verbs transport', has_verbs, bool_yn: true)
summary('secrets', openssl.found(), bool_yn: true)
