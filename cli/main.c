// Finds the command and runs it.
#include "cli/cli.h"
#include "ir/spelling.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} Command;

static int command_help(int argc, char **argv);

// In the order of the help.
static const Command COMMANDS[] = {
    // Finding faults.
    {"fuzz", command_fuzz, "Run a campaign, and store what it finds"},
    {"audit", command_audit, "Judge what a PyTorch script compiles, and name the layer at fault"},
    {"kernel", command_kernel, "Judge an answer to a KernelBench problem"},
    {"import", command_import, "Turn a PyTorch script or exported model into graph files"},
    {"check", command_check, "Run graph files on a target, and explain each verdict"},
    {"reduce", command_reduce, "Shrink one diverging graph"},

    // Working through the findings.
    {"list", command_list, "List the findings, the most serious first"},
    {"show", command_show, "Explain one finding, and say whether it is worth filing"},
    {"triage", command_triage, "Mark findings with a status, a note or a link"},
    {"recheck", command_recheck, "Replay findings on another target or release"},
    {"export", command_export, "Write findings as graphs, scripts, issue drafts or tests"},
    {"report", command_report, "Write one self-contained HTML page"},
    {"merge", command_merge, "Join the databases of several machines"},

    // The tool itself.
    {"doctor", command_doctor, "Check this machine's compilers, GPU and frameworks"},
    {"ops", command_ops, "List the ops that graphs may use"},
    {"help", command_help, "Show this page, or a command's options and examples"},
    {"serve", command_serve}, // for the Python package, and so not listed
};

const char *argp_program_version = "unfuse " UNFUSE_VERSION;

static void print_help(FILE *file) {
    fputs("Usage: unfuse COMMAND [OPTION...]\n\n"
          "Finds the inputs on which a fused tensor program disagrees with the same program\n"
          "run op by op, says whether the compiler is at fault, and shrinks the case.\n\n"
          "Commands:\n",
          file);
    for (int i = 0; i < COUNT_OF(COMMANDS); i++)
        if (COMMANDS[i].summary)
            fprintf(file, "  %-9s %s\n", COMMANDS[i].name, COMMANDS[i].summary);
    fputs("\nExamples:\n"
          "  unfuse fuzz --time 1m                            try the built-in compiler\n"
          "  unfuse fuzz --target torch --time 8h --jobs 16   fuzz torch.compile overnight\n"
          "  unfuse list                                      see what it found\n"
          "  unfuse show 3fa9                                 read one finding\n"
          "  unfuse export 3fa9 --format py -o repro.py       get a script that shows it\n"
          "  unfuse check --target torch case.graph           judge a graph of your own\n\n"
          "`unfuse COMMAND --help` gives a command's options, `unfuse --version` the version.\n"
          "Exit status: 0 done, 1 a divergence (check, audit, kernel, fuzz --fail-on-new),\n"
          "2 any error, 3 no divergence, but something was left unchecked.\n",
          file);
}

static const Command *find_command(const char *name, Error *error) {
    Nearest nearest = nearest_begin(name);
    for (int i = 0; i < COUNT_OF(COMMANDS); i++) {
        if (strcmp(COMMANDS[i].name, name) == 0)
            return &COMMANDS[i];
        nearest_offer(&nearest, COMMANDS[i].name);
    }
    if (name[0] == '-')
        error_set(error, "the command comes before options such as '%s'; see `unfuse --help`",
                  name);
    else if (nearest.best)
        error_set(error, "unknown command '%s'; did you mean '%s'?", name, nearest.best);
    else
        error_set(error, "unknown command '%s'; `unfuse --help` lists them", name);
    return NULL;
}

static int run_command(int argc, char **argv) {
    Error error;
    const Command *command = find_command(argv[0], &error);
    if (!command)
        return cli_fail(&error);
    static char title[64];
    snprintf(title, sizeof title, "unfuse %s", command->name);
    argv[0] = title;
    if (argc > 1 && strcmp(argv[1], "-h") == 0) // argp knows only -?
        argv[1] = "--help";
    return command->run(argc, argv);
}

static int command_help(int argc, char **argv) {
    if (argc > 1 && argv[1][0] != '-')
        return run_command(2, (char *[]){argv[1], "--help", NULL});
    print_help(stdout);
    return STATUS_DONE;
}

// Runs at exit, because argp exits by itself. Lost results must not look like success.
static void check_stdout(void) {
    errno = EIO;
    if (fflush(stdout) == 0 && !ferror(stdout))
        return;
    fprintf(stderr, "unfuse: cannot write to standard output: %s\n", strerror(errno));
    _exit(STATUS_ERROR);
}

int main(int argc, char **argv) {
    argp_err_exit_status = STATUS_ERROR;
    atexit(check_stdout);
    signal(SIGCHLD, SIG_DFL); // if the caller ignores it, no child's exit status can be read
    if (argc < 2) {
        print_help(stderr);
        return STATUS_ERROR;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        return command_help(argc - 1, argv + 1);
    if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0) {
        puts(argp_program_version);
        return STATUS_DONE;
    }
    return run_command(argc - 1, argv + 1);
}
