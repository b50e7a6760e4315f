static_library(
  'manual_examples',
  'c_examples.c',
  'examples.cpp',
  dependencies: uvrdma_dep,
  override_options: quick_to_compile,
)
foreach name : ['check_excerpts', 'check_port', 'check_sample_size']
  test(name, find_program(name + '.py'), suite: 'docs')
endforeach
