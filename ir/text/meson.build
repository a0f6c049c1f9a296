sources += files(
  'calls.c',
  'inputs.c',
  'lexer.c',
  'number.c',
  'parser.c',
  'printer.c',
  'recipes.c',
  'statements.c',
)
