project(
  'uvrdma',
  'cpp',
  version: '0.1.0',
  license: 'BSD-2-Clause',
  meson_version: '>=1.0.0',
  default_options: [
    'cpp_std=c++20',
    'buildtype=debugoptimized',
    'warning_level=3',
    'b_ndebug=if-release',
    'default_library=both',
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

libuv = dependency('libuv', version: '>=1.44', include_type: 'system')
isal = dependency('libisal', include_type: 'system')
threads = dependency('threads')
ibverbs = dependency('libibverbs', required: get_option('verbs'), include_type: 'system')
rdmacm = dependency('librdmacm', required: get_option('verbs'), include_type: 'system')
has_verbs = ibverbs.found() and rdmacm.found()

subdir('include')
subdir('lib')
subdir('sample_app')
if get_option('tests').disable_auto_if(meson.is_subproject()).allowed()
  subdir('tests')
endif

summary('verbs transport', has_verbs, bool_yn: true)
