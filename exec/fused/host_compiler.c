#include "exec/fused/host_compiler.h"

#include "exec/fused/render.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SILENCE_LIMIT_SECONDS = 600, LIBRARY_DESCRIPTOR = 3, MOST_TRIES = 4 };

// The shell splits $CC into words, as make does, so that it may hold options.
#define COMPILER "exec ${CC:-cc} "

#ifdef __x86_64__
#define MACHINE_FLAGS "-march=native " // for fma and rounding instructions
#else
#define MACHINE_FLAGS ""
#endif

// With gcc, -Og compiles in half the time of -O1, and kernels this small run as fast.
// Contraction is the fuser's decision. Builtins are off because the compiler folds them with
// another library than the one that runs. Without the start files, no module can change the
// floating-point mode of this process.
static const char COMPILE_COMMAND[] =
    COMPILER "-x c -std=c11 -Og " MACHINE_FLAGS
             "-ffp-contract=off -fno-math-errno -fno-builtin -fno-strict-aliasing "
             "-fno-stack-protector -fno-asynchronous-unwind-tables "
             "-Werror=implicit-function-declaration "
             "-pipe -fPIC -shared -nostartfiles -o /proc/self/fd/3 - -lm";

// The child stays in our process group, so that whatever ends a job or a command ends it too.
static int spawn(const char *command, int input, int log, int library, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (input >= 0)
        posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
    if (library >= 0)
        posix_spawn_file_actions_adddup2(&actions, library, LIBRARY_DESCRIPTOR);
    char *arguments[] = {"sh", "-c", (char *)command, NULL};
    int failure = posix_spawn(child, "/bin/sh", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

// Keeps the start of the output. False if the writer neither wrote nor ended in time.
static bool read_log(int log, char *text, size_t capacity) {
    size_t used = 0;
    for (;;) {
        text[used] = '\0';
        int ready = poll(&(struct pollfd){log, POLLIN}, 1, SILENCE_LIMIT_SECONDS * 1000);
        if (ready == 0)
            return false;
        char block[4096];
        ssize_t size = ready < 0 ? -1 : read(log, block, sizeof block);
        if (size < 0 && errno == EINTR)
            continue;
        if (size <= 0)
            return true;
        size_t kept = (size_t)size < capacity - 1 - used ? (size_t)size : capacity - 1 - used;
        memcpy(text + used, block, kept);
        used += kept;
    }
}

// Leaves the command's output in `output`, whether it succeeds or not.
static bool run_once(const char *command, int input, int library, Error *output) {
    int log[2];
    if (pipe2(log, O_CLOEXEC) != 0)
        return error_set(output, "cannot make a pipe: %s", strerror(errno));
    pid_t child = 0;
    int failure = spawn(command, input, log[1], library, &child);
    close(log[1]);
    bool ended = !failure && read_log(log[0], output->message, sizeof output->message);
    close(log[0]);
    if (failure)
        return error_set(output, "cannot start the C compiler: %s", strerror(failure));
    if (!ended)
        kill(child, SIGKILL);
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (!ended)
        return error_set(output, "the C compiler did not finish in %d s", SILENCE_LIMIT_SECONDS);
    if (WIFSIGNALED(status))
        return error_prefix(output, "the C compiler was ended by signal %d\n", WTERMSIG(status));
    return WEXITSTATUS(status) == 0 || error_prefix(output, "the C compiler failed: ");
}

// The driver reports one of its children's signals in words.
bool host_compiler_was_killed(const Error *failure) {
    return strstr(failure->message, "signal 9") || strstr(failure->message, "Killed");
}

static bool run_compiler(const char *command, int input, int library, Error *output) {
    for (int tries = 1;; tries++) {
        if (run_once(command, input, library, output))
            return true;
        if (!host_compiler_was_killed(output) || tries == MOST_TRIES ||
            (input >= 0 && lseek(input, 0, SEEK_SET) != 0))
            return false;
    }
}

int host_compile(const char *source, Error *error) {
    int input = memfd_create("kernels.c", MFD_CLOEXEC);
    int library = memfd_create("kernels.so", MFD_CLOEXEC);
    bool built = false;
    if (input < 0 || library < 0 ||
        dprintf(input, "%s#line 1\n%s", EMBEDDED_PRELUDE_CUH, source) < 0 ||
        lseek(input, 0, SEEK_SET) != 0)
        error_set(error, "cannot make a file in memory: %s", strerror(errno));
    else
        built = run_compiler(COMPILE_COMMAND, input, library, error);
    if (input >= 0)
        close(input);
    if (!built && library >= 0)
        close(library);
    return built ? library : -1;
}

CompilerVersion host_compiler_version(void) {
    CompilerVersion version = {"an unknown C compiler"};
    Error output;
    if (run_compiler(COMPILER "--version", -1, -1, &output))
        snprintf(version.text, sizeof version.text, "%.*s", (int)strcspn(output.message, "\n"),
                 output.message);
    return version;
}
