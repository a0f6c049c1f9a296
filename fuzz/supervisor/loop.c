#include "fuzz/supervisor/supervisor.h"

#include "db/json.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    POLL_MILLISECONDS = 100,
    FLUSH_SECONDS = 2,
    MOST_OVERTIME_SECONDS = 300,
    MAX_LOG_SIZE = 1 << 20,
    LONGEST_PHASE_SECONDS = 3600, // workers have deadlines of their own, which are shorter
};

// When each periodic task is next due, in seconds from the start.
typedef struct {
    double status, flush, sample;
} Schedule;

static bool take_reports(Supervisor *supervisor, int index, Error *error) {
    for (;;) {
        json_auto_t *report = inbox_take(&supervisor->processes[index].reports);
        if (!report)
            return true;
        if (!job_reports_take(supervisor, index, report, error))
            return false;
    }
}

// Until the pipe is empty: a job's children may hold its end open after the job is gone.
static bool take_last_reports(Supervisor *supervisor, int index, Error *error) {
    Inbox *reports = &supervisor->processes[index].reports;
    while (poll(&(struct pollfd){reports->fd, POLLIN}, 1, 0) > 0 && inbox_fill(reports))
        if (!take_reports(supervisor, index, error))
            return false;
    return true;
}

static bool has_ended(const Process *process) {
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)process->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           info.si_pid;
}

static bool serve_job(Supervisor *supervisor, int index, bool is_readable, Error *error) {
    Process *process = &supervisor->processes[index];
    if (is_readable && inbox_fill(&process->reports))
        return take_reports(supervisor, index, error);
    double phase_start = supervisor->shared->stats[index].phase_start;
    bool hangs = phase_start > 0 && clock_seconds() - phase_start > LONGEST_PHASE_SECONDS;
    if (!hangs && !has_ended(process))
        return true;
    return take_last_reports(supervisor, index, error) && process_replace(supervisor, index, error);
}

// A job's output is only for its last words.
static void trim_logs(const Supervisor *supervisor) {
    for (int i = 0; i < supervisor->options->jobs; i++) {
        const Process *process = &supervisor->processes[i];
        if (process->pid && lseek(process->log, 0, SEEK_END) > MAX_LOG_SIZE &&
            ftruncate(process->log, 0) != 0)
            return;
    }
}

static double clamp(double value, double low, double high) {
    return value < low ? low : value > high ? high : value;
}

// Plain lines and samples thin out as the campaign goes on.
static bool keep_schedule(Supervisor *supervisor, Schedule *due, Error *error) {
    double now = clock_seconds() - supervisor->start;
    if (now >= due->status) {
        if (due->status > 0 || status_is_live(supervisor))
            status_show(supervisor);
        due->status = now + (status_is_live(supervisor) ? 0.25 : clamp(now / 2, 10, 300));
    }
    if (now >= due->sample) {
        due->sample = now + clamp(now / 10, 2, 60);
        json_array_append_new(supervisor->unsaved.samples, status_stats(supervisor, false));
    }
    if (now < due->flush)
        return true;
    due->flush = now + FLUSH_SECONDS;
    trim_logs(supervisor);
    return store_flush(supervisor, error);
}

// A gate has no answer while a case waits that may be a new fault.
static bool needs_overtime(const Supervisor *supervisor, double overtime) {
    return supervisor->options->is_gate && json_array_size(supervisor->new_findings) == 0 &&
           status_waiting(supervisor) > 0 && overtime < MOST_OVERTIME_SECONDS;
}

static bool is_over(const Supervisor *supervisor) {
    const CampaignOptions *options = supervisor->options;
    double overtime = supervisor->ready ? clock_seconds() - supervisor->shared->ending_time : -1;
    if (overtime >= 0 && !options->whole_packs && !needs_overtime(supervisor, overtime))
        return true;
    for (int i = 0; i < options->jobs; i++)
        if (supervisor->processes[i].pid)
            return options->stop_at_fault && supervisor->has_fault;
    return true;
}

static bool supervise(Supervisor *supervisor, int signals, Error *error) {
    int jobs = supervisor->options->jobs;
    Schedule due = {0};
    while (!is_over(supervisor)) {
        struct pollfd watched[MAX_JOBS + 1];
        for (int i = 0; i < jobs; i++) {
            const Process *process = &supervisor->processes[i];
            watched[i] = (struct pollfd){process->pid ? process->reports.fd : -1, POLLIN};
        }
        watched[jobs] = (struct pollfd){signals, POLLIN};
        poll(watched, (nfds_t)jobs + 1, POLL_MILLISECONDS);
        supervisor->is_interrupted = watched[jobs].revents != 0;
        if (supervisor->is_interrupted)
            return true;
        for (int i = 0; i < jobs; i++)
            if (watched[i].fd >= 0 && !serve_job(supervisor, i, watched[i].revents, error))
                return false;
        if (supervisor->ready && !keep_schedule(supervisor, &due, error))
            return false;
    }
    return true;
}

// Even after an error, what the jobs had reported is stored if that can be done.
static bool end_jobs(Supervisor *supervisor, int signals, bool ok, Error *error) {
    Error later;
    for (int i = 0; i < supervisor->options->jobs; i++) {
        Process *process = &supervisor->processes[i];
        if (!process->pid)
            continue;
        process_end(supervisor, i);
        if (supervisor->ready)
            ok = take_last_reports(supervisor, i, ok ? error : &later) && ok;
        inbox_close(&process->reports);
        close(process->log);
    }
    status_clear(supervisor);
    return (!supervisor->ready || store_finish(supervisor, signals, ok ? error : &later)) && ok;
}

static json_t *summarize(const Supervisor *supervisor) {
    json_auto_t *stats = status_stats(supervisor, true);
    char seed[24];
    snprintf(seed, sizeof seed, "%" PRIu64, supervisor->options->seed);
    const json_t *ready = supervisor->ready;
    json_t *summary =
        json_pack("{ss ss ss ss si sI sO}", "target", field_text(ready, "target"), "device",
                  field_text(ready, "device"), "versions", field_text(ready, "versions"), "seed",
                  seed, "jobs", supervisor->options->jobs, "campaign",
                  (json_int_t)supervisor->campaign, "new", supervisor->new_findings);
    json_object_update(summary, stats);
    json_object_set_new(summary, "interrupted", json_boolean(supervisor->is_interrupted));
    return summary;
}

static int block_signals(sigset_t *caller_mask) {
    sigset_t stopping;
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGINT);
    sigaddset(&stopping, SIGTERM);
    sigaddset(&stopping, SIGUSR1);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) // as under nohup
        sigaddset(&stopping, SIGHUP);
    sigprocmask(SIG_BLOCK, &stopping, caller_mask);
    return signalfd(-1, &stopping, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void restore_signals(int signals, const sigset_t *caller_mask) {
    struct signalfd_siginfo handled;
    while (read(signals, &handled, sizeof handled) > 0) {
    }
    close(signals);
    sigprocmask(SIG_SETMASK, caller_mask, NULL);
}

static json_t *run(Supervisor *supervisor, Error *error) {
    const char *database = supervisor->options->database;
    if (access(database, F_OK) == 0 && !(supervisor->db = db_open(database, DB_CREATE, error)))
        return NULL;
    int signals = block_signals(&supervisor->caller_mask);
    bool ok = process_start(supervisor, 0, error) && supervise(supervisor, signals, error);
    json_t *summary = end_jobs(supervisor, signals, ok, error) ? summarize(supervisor) : NULL;
    restore_signals(signals, &supervisor->caller_mask);
    if (supervisor->db)
        db_close(supervisor->db);
    return summary;
}

json_t *campaign_run(const CampaignOptions *options, Error *error) {
    size_t size = sizeof(Shared) + sizeof(Stats) * (size_t)options->jobs;
    Shared *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int broadcast = memfd_create("broadcast", MFD_CLOEXEC);
    if (shared == MAP_FAILED || broadcast < 0) {
        error_set(error, "cannot share memory with the jobs: %s", strerror(errno));
        return NULL;
    }
    json_auto_t *findings = json_object(), *new_findings = json_array();
    Supervisor supervisor = {options,
                             shared,
                             .broadcast = broadcast,
                             .findings = findings,
                             .new_findings = new_findings,
                             .unsaved = unsaved_new()};
    json_t *summary = run(&supervisor, error);
    json_decref(supervisor.ready);
    unsaved_free(&supervisor.unsaved);
    for (int i = 0; i < options->jobs; i++)
        json_decref(supervisor.processes[i].pending);
    close(broadcast);
    munmap(shared, size);
    return summary;
}
