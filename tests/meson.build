test_libraries = [core, dependency('cmocka'), dependency('mpfr')]

# Each is tests/unit/test_NAME.c.
unit_tests = [
]

foreach name : unit_tests
  test(name,
    executable('test_' + name, 'unit/test_@0@.c'.format(name), dependencies: test_libraries),
    workdir: meson.project_source_root(),
    timeout: 300)
endforeach
