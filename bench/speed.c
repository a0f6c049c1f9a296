// How fast a campaign runs, and where its time goes. Drawing distinct inputs and judging count.
#include "bench/bench.h"
#include "db/json.h"
#include "fuzz/supervisor/status.h"

#include <sys/resource.h>

enum { USUAL_OPS = 10, USUAL_ELEMENTS = 256, GROWTH = 10 };

static double per_cpu_second(const json_t *figures, const char *key) {
    return field_number(figures, key) / field_number(figures, "cpu_seconds");
}

static double per_second(const json_t *figures, const char *key) {
    return field_number(figures, key) / field_number(figures, "seconds");
}

static json_t *run(const char *label, CampaignOptions options) {
    json_t *figures = bench_campaign(options);
    printf("%s: %s on %s, %d jobs, %.0f s, %.0f CPU-seconds\n", label,
           field_text(figures, "target"), field_text(figures, "device"), options.jobs,
           field_number(figures, "seconds"), field_number(figures, "cpu_seconds"));
    printf("  a second       %9.0f cases, %7.2f new graphs\n", per_second(figures, "cases"),
           per_second(figures, "graphs"));
    printf("  a CPU-second   %9.2f cases, %7.2f new graphs\n", per_cpu_second(figures, "cases"),
           per_cpu_second(figures, "graphs"));
    printf("  graphs         %.1f ops, %.0f elements a tensor\n",
           field_number(figures, "ops_per_graph"), field_number(figures, "elements_per_tensor"));
    printf("  outputs        %.1f%% NaN; %.1f%% of the finite ones tight\n",
           100 * field_number(figures, "nan_share"), 100 * field_number(figures, "tight_share"));
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    printf("  largest process so far %ld MB\n  time          ", usage.ru_maxrss / 1024);
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        printf(" %s %.0f%%", PHASE_NAMES[phase], 100 * bench_phase_share(figures, (Phase)phase));
    puts("");
    fflush(stdout);
    return figures;
}

double speed_measure(const char *label, CampaignOptions options) {
    json_auto_t *figures = run(label, options);
    return per_cpu_second(figures, "cases");
}

double speed_beside_plain_loop(CampaignOptions options) {
    bench_warm_up(options);
    CampaignOptions plain = options;
    plain.open_target = bench_open_plain;
    plain.database = NULL;
    plain.seed++; // or the cache would know some graphs of the second run
    json_auto_t *base = run("plain loop", plain), *ours = run("unfuse", options);
    printf("for each CPU-second: %.1f times the plain loop's graphs, %.0f times its cases\n",
           per_cpu_second(ours, "graphs") / per_cpu_second(base, "graphs"),
           per_cpu_second(ours, "cases") / per_cpu_second(base, "cases"));
    return per_cpu_second(base, "cases");
}

void speed_compare(CampaignOptions options, const char *other_target) {
    CampaignOptions other = options;
    other.target.target = other_target;
    bench_warm_up(options);
    bench_warm_up(other);
    json_auto_t *base = run("unfuse", options), *ours = run("unfuse", other);
    printf("for each CPU-second, %s has %.2f times the graphs of %s and %.2f times its cases\n",
           other_target, per_cpu_second(ours, "graphs") / per_cpu_second(base, "graphs"),
           options.target.target, per_cpu_second(ours, "cases") / per_cpu_second(base, "cases"));
}

void speed_scaling(CampaignOptions options) {
    double single = 0;
    for (int jobs = 1, most = options.jobs; jobs < 2 * most; jobs *= 2) {
        options.jobs = jobs < most ? jobs : most;
        options.seed++;
        json_auto_t *figures = run("unfuse", options);
        double rate = per_second(figures, "cases");
        single = jobs == 1 ? rate : single;
        printf("  %.0f%% of linear\n", 100 * rate / (single * options.jobs));
    }
}

// What is paid once for a graph, and once for a case. A case's work is the elements of all its
// steps, and the multiplications of its contractions.
typedef struct {
    double ops, elements, work, compile_seconds, case_seconds;
} Cost;

static Cost measure_cost(CampaignOptions options, int ops, int64_t elements) {
    options.gen.op_count = ops;
    options.gen.elements = elements;
    json_auto_t *figures = bench_campaign(options);
    double compiling = bench_phase_share(figures, PHASE_COMPILE);
    return (Cost){
        field_number(figures, "ops_per_graph"), field_number(figures, "elements_per_tensor"),
        field_number(figures, "work_per_case"), compiling / per_cpu_second(figures, "graphs"),
        (1 - compiling) / per_cpu_second(figures, "cases")};
}

static void print_cost(const char *label, Cost cost, Cost base) {
    printf("%-14s %5.1f %9.0f %8.0f %11.1f %8.0f %14.2f %16.2f\n", label, cost.ops, cost.elements,
           cost.work, 1e3 * cost.compile_seconds, 1e6 * cost.case_seconds,
           cost.compile_seconds / cost.ops / (base.compile_seconds / base.ops),
           cost.case_seconds / cost.work / (base.case_seconds / base.work));
    fflush(stdout);
}

void speed_growth(CampaignOptions options) {
    printf("On %s. The last two columns are ratios to the first row: 1 is linear growth.\n",
           options.target.target);
    puts("graphs           ops  elements     work  compile ms  case us  compile an op  case for "
         "its work");
    Cost base = measure_cost(options, USUAL_OPS, USUAL_ELEMENTS);
    print_cost("usual", base, base);
    print_cost("10x ops", measure_cost(options, GROWTH * USUAL_OPS, USUAL_ELEMENTS), base);
    print_cost("10x elements", measure_cost(options, USUAL_OPS, (int64_t)GROWTH * USUAL_ELEMENTS),
               base);
}
