// Starts, ends and replaces a campaign's jobs.
#include "fuzz/supervisor/supervisor.h"

#include "exec/fused/cuda_api.h"
#include "fuzz/job/start.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_IDLE_DEATHS = 8, LOG_TAIL = 1000 };

// The supervisor is gone. Compilers and workers are in the job's process group.
static void end_group(int number) {
    (void)number;
    kill(0, SIGKILL);
}

// Jobs take turns over the GPUs that the user has left visible.
static void choose_gpu(int index) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    char chosen[128];
    if (visible) {
        int count = 1;
        for (const char *at = visible; *at; at++)
            count += *at == ',';
        for (int skip = index % count; skip > 0; skip--)
            visible += strcspn(visible, ",") + 1;
        snprintf(chosen, sizeof chosen, "%.*s", (int)strcspn(visible, ","), visible);
    } else {
        // A container may show the device nodes of GPUs that it cannot use, so the driver is asked.
        int count = index > 0 ? cuda_device_count() : 1;
        snprintf(chosen, sizeof chosen, "%d", count > 0 ? index % count : 0);
    }
    setenv("CUDA_VISIBLE_DEVICES", chosen, 1);
}

// The child never touches the database connection that it inherits.
static _Noreturn void become_job(Supervisor *supervisor, int index, int report_fd, pid_t parent) {
    const Process *process = &supervisor->processes[index];
    setpgid(0, 0);
    signal(SIGTERM, end_group);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigprocmask(SIG_SETMASK, &supervisor->caller_mask, NULL);
    if (getppid() != parent)
        _exit(1);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(process->log, STDOUT_FILENO);
    dup2(process->log, STDERR_FILENO);
    DeviceKind device = device_of_target(supervisor->options->target.target);
    if (device == DEVICE_ANY || device == DEVICE_CUDA)
        choose_gpu(index);
    static Job job;
    job = (Job){supervisor->options, index,
                process->generation, supervisor->shared,
                report_fd,           .broadcast = {supervisor->broadcast, .is_file = true}};
    job_run(&job);
}

bool process_start(Supervisor *supervisor, int index, Error *error) {
    Process *process = &supervisor->processes[index];
    int ends[2];
    process->log = memfd_create("job.log", MFD_CLOEXEC);
    if (process->log < 0 || fcntl(process->log, F_SETFL, O_APPEND) != 0 ||
        pipe2(ends, O_CLOEXEC) != 0)
        return error_set(error, "cannot start a job: %s", strerror(errno));
    fflush(NULL);
    pid_t parent = getpid(), pid = fork();
    if (pid < 0)
        return error_set(error, "cannot start a job: %s", strerror(errno));
    if (pid == 0) {
        close(ends[0]);
        become_job(supervisor, index, ends[1], parent);
    }
    setpgid(pid, pid); // here too, in case the job is ended before it has done so itself
    close(ends[1]);
    process->pid = pid;
    process->reports = (Inbox){ends[0]};
    process->graphs_at_start = supervisor->shared->stats[index].graphs;
    return true;
}

int process_end(Supervisor *supervisor, int index) {
    Process *process = &supervisor->processes[index];
    int status = 0;
    kill(-process->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(process->pid, &status, 0));
    process->pid = 0;
    stats_stop_clock(&supervisor->shared->stats[index]);
    return status;
}

static bool give_up(const Process *process, int status, Error *error) {
    char tail[LOG_TAIL + 1] = "";
    off_t size = lseek(process->log, 0, SEEK_END);
    if (pread(process->log, tail, LOG_TAIL, size > LOG_TAIL ? size - LOG_TAIL : 0) < 0)
        tail[0] = '\0';
    return error_set(error,
                     "a job keeps ending (%s) before it has run a graph. Its last words:\n%s",
                     WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exits", tail);
}

// A passing shortage of memory or disk must not end a night, so an error costs only a restart if
// the job has run a sound case since its last one.
bool process_forgive(Supervisor *supervisor, int index, const char *message, Error *error) {
    Process *process = &supervisor->processes[index];
    const int64_t *verdicts = supervisor->shared->stats[index].verdicts;
    int64_t sound = verdicts[VERDICT_AGREE] + verdicts[VERDICT_NOISE];
    if (sound == process->sound_at_error)
        return error_set(error, "%s", message);
    process->sound_at_error = sound;
    status_note(supervisor, "warning: job %d: %.*s", index + 1, (int)strcspn(message, "\n"),
                message);
    return true;
}

bool process_replace(Supervisor *supervisor, int index, Error *error) {
    Process *process = &supervisor->processes[index];
    Stats *stats = &supervisor->shared->stats[index];
    int status = process_end(supervisor, index);
    bool is_done = WIFEXITED(status) && WEXITSTATUS(status) == 0;
    process->idle_deaths = stats->graphs > process->graphs_at_start ? 0 : process->idle_deaths + 1;
    bool ok = is_done || process->idle_deaths < MAX_IDLE_DEATHS || give_up(process, status, error);
    inbox_close(&process->reports);
    close(process->log);
    if (is_done || !ok)
        return ok;
    status_note(supervisor, "job %d ended (%s) and is started again", index + 1,
                WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                    : "its target needs a new process");
    stats->restarts++;
    process->generation++;
    job_reports_hand_over(supervisor, index);
    return process_start(supervisor, index, error);
}
