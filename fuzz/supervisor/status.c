// The live status of a campaign: a few lines that are redrawn on a terminal, and one plain line at
// intervals anywhere else.
#include "fuzz/supervisor/status.h"

#include "db/json.h"
#include "exec/frameworks/list.h"
#include "fuzz/supervisor/supervisor.h"
#include "report/terminal.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

Phrase duration_text(double seconds) {
    Phrase phrase;
    long whole = seconds > 0 ? (long)(seconds + 0.5) : 0;
    if (whole < 60)
        snprintf(phrase.text, sizeof phrase.text, "%lds", whole);
    else if (whole < 3600)
        snprintf(phrase.text, sizeof phrase.text, "%ldm%02lds", whole / 60, whole % 60);
    else
        snprintf(phrase.text, sizeof phrase.text, "%ldh%02ldm", whole / 3600, whole / 60 % 60);
    return phrase;
}

Phrase verdict_counts_text(const json_t *findings) {
    Phrase phrase = {"none"};
    size_t length = 0;
    for (int verdict = 0; verdict_is_divergence((Verdict)verdict); verdict++) {
        int count = 0;
        for (size_t i = 0; i < json_array_size(findings); i++)
            count += field_is(json_array_get(findings, i), "verdict", VERDICT_NAMES[verdict]);
        if (count > 0)
            length += (size_t)snprintf(phrase.text + length, sizeof phrase.text - length, "%s%d %s",
                                       length ? ", " : "", count, VERDICT_NAMES[verdict]);
    }
    return phrase;
}

size_t status_waiting(const Supervisor *supervisor) {
    size_t waiting = 0;
    for (int i = 0; i < supervisor->options->jobs; i++)
        waiting += json_object_size(supervisor->processes[i].pending);
    return waiting;
}

json_t *status_stats(const Supervisor *supervisor, bool with_reach) {
    Stats total = {0};
    for (int i = 0; i < supervisor->options->jobs; i++)
        stats_add(&total, &supervisor->shared->stats[i]);
    json_int_t coverage = 0;
    for (int i = 0; i < COVERAGE_SIZE; i++)
        coverage += supervisor->shared->coverage[i];
    json_t *stats = stats_json(&total);
    json_object_update_new(
        stats, json_pack("{sf sI sI sI}", "seconds",
                         supervisor->ready ? clock_seconds() - supervisor->start : 0.0, "coverage",
                         coverage, "findings", (json_int_t)json_object_size(supervisor->findings),
                         "new_findings", (json_int_t)json_array_size(supervisor->new_findings)));
    json_object_set_new(stats, "waiting", json_integer((json_int_t)status_waiting(supervisor)));
    GenOptions allowed = supervisor->options->gen;
    const Framework *framework = framework_find(field_text(supervisor->ready, "dialect"));
    allowed.dialect = framework ? &framework->dialect : NULL;
    if (with_reach)
        stats_add_reach(&total, &allowed, json_object_get(supervisor->ready, "rewrites"), stats);
    return stats;
}

bool status_is_live(const Supervisor *supervisor) {
    FILE *file = supervisor->options->progress;
    const char *terminal = getenv("TERM");
    return file && isatty(fileno(file)) && !(terminal && strcmp(terminal, "dumb") == 0);
}

void status_clear(Supervisor *supervisor) {
    if (supervisor->status_lines > 0)
        fprintf(supervisor->options->progress, "\r\033[%dA\033[J", supervisor->status_lines);
    supervisor->status_lines = 0;
}

void status_note(Supervisor *supervisor, const char *format, ...) {
    FILE *file = supervisor->options->progress;
    if (!file)
        return;
    char line[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    status_clear(supervisor);
    terminal_print_text(line, file);
    fputc('\n', file);
}

static double rate(const json_t *stats, const char *key) {
    return share_of(field_number(stats, key), field_number(stats, "seconds"));
}

static const char *lock_remark(const Supervisor *supervisor) {
    return supervisor->is_waiting ? "; the database is locked" : "";
}

static void print_line(const Supervisor *supervisor, const json_t *stats, FILE *file) {
    fprintf(file,
            "[%s] %" PRId64 " graphs (%.1f/s), %" PRId64 " cases (%.0f/s), coverage %" PRId64
            ", %.0f%% decidable, %" PRId64 " restarts, new findings: %s%s\n",
            duration_text(field_number(stats, "seconds")).text, field_integer(stats, "graphs"),
            rate(stats, "graphs"), field_integer(stats, "cases"), rate(stats, "cases"),
            field_integer(stats, "coverage"), 100 * field_number(stats, "tight_share"),
            field_integer(stats, "restarts"), verdict_counts_text(supervisor->new_findings).text,
            lock_remark(supervisor));
}

static void print_jobs(const Supervisor *supervisor, const json_t *stats, FILE *file) {
    fputs("  jobs       ", file);
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        int count = 0;
        for (int i = 0; i < supervisor->options->jobs; i++)
            count +=
                supervisor->processes[i].pid && supervisor->shared->stats[i].phase == (Phase)phase;
        if (count > 0)
            fprintf(file, "%d %s, ", count, PHASE_NAMES[phase]);
    }
    fprintf(file, "%" PRId64 " restarts\n", field_integer(stats, "restarts"));
}

// Wrapping is off meanwhile, so that a narrow terminal still has one row for each line.
static int print_screen(const Supervisor *supervisor, const json_t *stats, FILE *file) {
    double seconds = field_number(stats, "seconds"), limit = supervisor->options->seconds;
    fprintf(file, "\033[?7l\n  time       %s", duration_text(seconds).text);
    if (limit > 0)
        fprintf(file, ", %s left", duration_text(limit - seconds).text);
    fprintf(file, "\n  ran        %" PRId64 " graphs (%.1f/s), %" PRId64 " cases (%.0f/s)\n",
            field_integer(stats, "graphs"), rate(stats, "graphs"), field_integer(stats, "cases"),
            rate(stats, "cases"));
    fprintf(file, "  coverage   %" PRId64 " features, %.0f%% of finite elements decidable\n",
            field_integer(stats, "coverage"), 100 * field_number(stats, "tight_share"));
    fprintf(file, "  new        %s", verdict_counts_text(supervisor->new_findings).text);
    if (supervisor->last_finding > 0)
        fprintf(file, "; last %s ago",
                duration_text(clock_seconds() - supervisor->last_finding).text);
    fprintf(file, "; %" PRId64 " waiting%s\n", field_integer(stats, "waiting"),
            lock_remark(supervisor));
    print_jobs(supervisor, stats, file);
    fputs("\033[?7h", file);
    return 6;
}

void status_show(Supervisor *supervisor) {
    FILE *file = supervisor->options->progress;
    if (!file)
        return;
    json_auto_t *stats = status_stats(supervisor, false);
    status_clear(supervisor);
    if (status_is_live(supervisor))
        supervisor->status_lines = print_screen(supervisor, stats, file);
    else
        print_line(supervisor, stats, file);
}
