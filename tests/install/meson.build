project('echo', 'cpp', default_options: ['cpp_std=c++20'])

uvrdma = dependency('uvrdma')
executable('echo_server', 'echo_server.cpp', dependencies: uvrdma)
executable('echo_client', 'echo_client.cpp', dependencies: uvrdma)
