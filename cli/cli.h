// What the commands share. Each command is one file with one function, listed in main.c.
#pragma once

#include "db/json.h"
#include "exec/open.h"

#include <argp.h>

enum { STATUS_DONE = 0, STATUS_DIVERGED = 1, STATUS_ERROR = 2, STATUS_INCOMPLETE = 3 };

// An error goes before a divergence, and that before an incomplete check.
static inline int status_worse(int a, int b) {
    static const int RANKS[] = {[STATUS_INCOMPLETE] = 1, [STATUS_DIVERGED] = 2, [STATUS_ERROR] = 3};
    return RANKS[a] >= RANKS[b] ? a : b;
}

#define DEFAULT_DATABASE "unfuse.db"

// argv[0] is "unfuse NAME". Each gives the exit status.
int command_audit(int argc, char **argv);
int command_check(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_export(int argc, char **argv);
int command_fuzz(int argc, char **argv);
int command_import(int argc, char **argv);
int command_kernel(int argc, char **argv);
int command_list(int argc, char **argv);
int command_merge(int argc, char **argv);
int command_ops(int argc, char **argv);
int command_recheck(int argc, char **argv);
int command_reduce(int argc, char **argv);
int command_report(int argc, char **argv);
int command_serve(int argc, char **argv);
int command_show(int argc, char **argv);
int command_triage(int argc, char **argv);

// Prints "unfuse: MESSAGE" to stderr and gives STATUS_ERROR.
int cli_fail(const Error *error);
void print_json(const json_t *json);
// "s" unless the count is 1.
const char *plural(int64_t count);

// For -o. An existing file is refused unless `force` is set, and a database always. NULL or "-" is
// stdout. A file is written whole or not at all.
bool cli_check_output(const char *path, bool force, Error *error);
bool cli_write_output(const char *path, const char *text, bool force, Error *error);
bool is_same_file(const char *a, const char *b);

// The key of an option that only sets a field of its parser's input: a `const char *` if the option
// takes an argument, and otherwise a bool. The parser ends with `return cli_set_field(...)`.
#define KEY_FOR(Input, field) (FIRST_FIELD_KEY + (int)offsetof(Input, field))
enum { FIRST_FIELD_KEY = 0x10000, LAST_FIELD_KEY = 0x1ffff };
error_t cli_set_field(int key, char *text, struct argp_state *state);

// For an option's argument. A wrong one is a usage error, which exits.
void cli_require_choice(const char *option, const char *word, const char *const *names, int count,
                        struct argp_state *state);
uint64_t cli_parse_count(const char *option, const char *text, uint64_t least, uint64_t most,
                         struct argp_state *state);
// "90s", "8h", "1h30m", in seconds.
double cli_parse_duration(const char *option, const char *text, struct argp_state *state);

// graph_read_file, which takes "-" for stdin, and refuses a graph that cannot fit in memory.
// Unless `target` names a target or a worker already, it gets the one that the file names.
const Graph *cli_read_graph(const char *path, TargetOptions *target, Arena *arena, Error *error);
// target_open, which also tells the user the target's warning.
Target *cli_open_target(const TargetOptions *options, Error *error);

// An argp child for --target, --passes, --python, --worker, --backend, --eager-device, --mode,
// --option and --label. Its input is a zeroed TargetOptions.
extern const struct argp TARGET_ARGP;
