sources += files(
  'calls.c',
  'inputs.c',
  'lexer.c',
  'names.c',
  'number.c',
  'parser.c',
  'printer.c',
  'recipes.c',
  'statements.c',
)
