# Node exports its own libuv, which takes the place of the one that uvrdma was linked to.
node_addon = shared_module(
  'uvrdma',
  'addon.cpp',
  name_prefix: '',
  name_suffix: 'node',
  cpp_args: ['-isystem', node_headers],
  dependencies: uvrdma_dep,
)
node_scripts = [import('fs').copyfile('client.js'), import('fs').copyfile('server.js')]
