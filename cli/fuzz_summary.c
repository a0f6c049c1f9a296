#include "cli/fuzz_summary.h"

#include "cli/findings.h"
#include "fuzz/stats.h"
#include "fuzz/supervisor/status.h"
#include "report/terminal.h"

#include <inttypes.h>

enum { SHOWN_FINDINGS = 10, SHOWN_LINES = 12 };

static const char *joined(const json_t *names, size_t most, Arena *arena) {
    const char *list = "none";
    for (size_t i = 0; i < json_array_size(names) && i <= most; i++)
        list = arena_format(arena, "%s%s%s", i ? list : "", i ? ", " : "",
                            i < most ? json_string_value(json_array_get(names, i)) : "...");
    return list;
}

static void print_fired(const json_t *summary, Arena *arena) {
    const json_t *fired = json_object_get(summary, "fired");
    const json_t *missed = json_object_get(json_object_get(summary, "missed"), "rewrites");
    size_t count = json_array_size(fired), total = count + json_array_size(missed);
    if (field_flag(summary, "has_baseline")) {
        terminal_print_field("change",
                             total ? arena_format(arena, "reached %zu of %zu lines: %s", count,
                                                  total, joined(fired, SHOWN_LINES, arena))
                                   : "no line is known to differ, so the search was not aimed",
                             stdout);
        terminal_print_field("missed", count < total ? joined(missed, SHOWN_LINES, arena) : "",
                             stdout);
    } else if (total > 0) {
        terminal_print_field(
            "fired", arena_format(arena, "%zu of the compiler's %zu rewrites", count, total),
            stdout);
    }
}

static void print_what_ran(const json_t *summary) {
    double seconds = field_number(summary, "seconds");
    int64_t jobs = field_integer(summary, "jobs");
    printf("Ran %" PRId64 " graphs and %" PRId64 " cases (%.0f a second) in %s, with %" PRId64
           " job%s and seed %s.\n",
           field_integer(summary, "graphs"), field_integer(summary, "cases"),
           share_of(field_number(summary, "cases"), seconds), duration_text(seconds).text, jobs,
           plural(jobs), field_text(summary, "seed"));
    Arena *arena = arena_new();
    terminal_print_field("target",
                         arena_format(arena, "%s on %s (%s)", field_text(summary, "target"),
                                      field_text(summary, "device"),
                                      field_text(summary, "versions")),
                         stdout);
    const char *cases = "";
    for (int verdict = VERDICT_COUNT - 1; verdict >= 0; verdict--) {
        int64_t count =
            field_integer(json_object_get(summary, "cases_by_verdict"), VERDICT_NAMES[verdict]);
        if (count > 0 && verdict != VERDICT_REJECTED)
            cases = arena_format(arena, "%s%s%" PRId64 " %s", cases, *cases ? ", " : "", count,
                                 VERDICT_NAMES[verdict]);
    }
    terminal_print_field("cases", cases, stdout);
    size_t i;
    json_t *omission;
    json_array_foreach (json_object_get(summary, "unchecked"), i, omission) {
        int64_t count = field_integer(omission, "graphs");
        terminal_print_field("unchecked",
                             arena_format(arena, "%" PRId64 " graph%s: %s", count, plural(count),
                                          field_text(omission, "reason")),
                             stdout);
    }
    size_t reached = json_object_size(json_object_get(summary, "reached"));
    size_t missed = json_array_size(json_object_get(json_object_get(summary, "missed"), "ops"));
    terminal_print_field(
        "reached",
        arena_format(arena, "%zu of %zu ops; %.0f%% of finite output elements had a tight envelope",
                     reached, reached + missed, 100 * field_number(summary, "tight_share")),
        stdout);
    print_fired(summary, arena);
    arena_free(arena);
}

// By verdict, with the signs of zeros and strides after all else.
static json_t *rank_findings(const json_t *findings) {
    json_t *ranked = json_array();
    for (int rank = 0; rank < 2 * VERDICT_COUNT; rank++) {
        for (size_t i = 0;
             i < json_array_size(findings) && json_array_size(ranked) < SHOWN_FINDINGS; i++) {
            json_t *finding = json_array_get(findings, i);
            bool is_minor =
                field_is(finding, "symptom", "zero-sign") || field_is(finding, "symptom", "stride");
            if (is_minor != (rank >= VERDICT_COUNT) ||
                !field_is(finding, "verdict", VERDICT_NAMES[rank % VERDICT_COUNT]))
                continue;
            json_t *row = json_copy(finding);
            json_object_set_new(row, "id", json_stringn(field_text(finding, "id"), SHORT_ID));
            json_array_append_new(ranked, row);
        }
    }
    return ranked;
}

void print_campaign_summary(const json_t *summary, const char *db_option) {
    static const Column COLUMNS[] = {
        {"id", "ID"}, {"verdict", "VERDICT"}, {"cause", "CAUSE"}, {"title", "TITLE"}};
    if (!field_integer(summary, "campaign")) {
        puts("Stopped before the target was ready. Nothing ran.");
        return;
    }
    print_what_ran(summary);
    const json_t *new = json_object_get(summary, "new");
    int64_t old = field_integer(summary, "findings") - (int64_t)json_array_size(new);
    printf("\nNew findings: %s", verdict_counts_text(new).text);
    if (old > 0)
        printf(" (and %" PRId64 " known before)", old);
    puts(".");
    json_auto_t *ranked = rank_findings(new);
    if (json_array_size(ranked) > 0)
        terminal_print_table(ranked, COLUMNS, COUNT_OF(COLUMNS), "  ", stdout);
    if (json_array_size(new) > SHOWN_FINDINGS)
        printf("  and %zu more\n", json_array_size(new) - SHOWN_FINDINGS);
    int64_t waiting = field_integer(summary, "waiting");
    if (waiting > 0)
        printf("%" PRId64
               " diverging case%s not reduced yet: the next campaign starts with those.\n",
               waiting, waiting == 1 ? " is" : "s are");
    if (json_array_size(ranked) > 0)
        printf("\nNext:\n  unfuse show %s%s\n  unfuse list%s\n",
               field_text(json_array_get(ranked, 0), "id"), db_option, db_option);
    else if (old > 0)
        printf("\nNext:\n  unfuse list%s\n", db_option);
    else
        printf("\nNext: run for longer, or try a real compiler:\n  unfuse fuzz --target torch "
               "--time 10m%s\n",
               db_option);
}

void print_campaign_reach(const json_t *summary) {
    static const char *const PARTS[] = {"ops", "dtypes", "traits", "rewrites"};
    Arena *arena = arena_new();
    puts("\nNot reached:");
    for (int part = 0; part < COUNT_OF(PARTS); part++) {
        const json_t *names = json_object_get(json_object_get(summary, "missed"), PARTS[part]);
        terminal_print_field(PARTS[part], joined(names, SIZE_MAX, arena), stdout);
    }
    arena_free(arena);
}
