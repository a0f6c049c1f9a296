#include "exec/frameworks/script.h"

#include "exec/frameworks/worker/target.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// Above the descriptors that the shell which starts a worker may use.
enum { FIRST_FREE_DESCRIPTOR = 10 };

bool script_start(Worker *worker, const Framework *framework, const char *module,
                  const char *python, Arena *arena, Error *error) {
    *worker = (Worker){framework};
    int output = fcntl(STDERR_FILENO, F_DUPFD, FIRST_FREE_DESCRIPTOR);
    if (output < 0)
        return error_set(error, "cannot pass stderr to the script: %s", strerror(errno));
    worker->hello.header = json_pack("{si ss}", "output", output, "unfuse",
                                     arena_format(arena, "/proc/%d/exe", (int)getpid()));
    worker_use_python(worker, &(TargetOptions){.python = python}, module, arena);
    bool ok = worker_start(worker, error);
    close(output);
    return ok;
}

Message script_request(json_t *header, const char *path, char *const *arguments, int count,
                       Arena *arena) {
    ArenaStream *text = arena_stream_open(arena);
    fprintf(text->file, "%s%c", path, '\0');
    for (int i = 0; i < count; i++)
        fprintf(text->file, "%s%c", arguments[i], '\0');
    const char *words = arena_stream_close(text);
    return (Message){header, (const uint8_t *)words, text->size};
}

const char *script_ending(Worker *worker, Arena *arena) {
    int status = channel_close(&worker->channel);
    const char *name = WIFSIGNALED(status) ? sigabbrev_np(WTERMSIG(status)) : NULL;
    return name ? arena_format(arena, "was killed by SIG%s", name)
                : arena_format(arena, "left with status %d", WEXITSTATUS(status));
}

void script_finish(Worker *worker) {
    Message farewell = {json_object()}, never = {0};
    if (worker->channel.pid)
        channel_call(&worker->channel, &farewell, 5, &never);
    json_decref(farewell.header);
    json_decref(never.header);
    worker_close(worker);
}
