#include "fuzz/job/aim.h"

#include "gen/drills.h"
#include "ir/edit.h"
#include "ir/kin.h"
#include "ir/op_table.h"

#include <math.h>
#include <string.h>

enum { KEPT_GRAPHS = 48, KEPT_ELEMENTS = 1 << 14 };

// What one graph is worth that only enters a changed function, beside one that runs all its changed
// lines; and what is expected of an op that has not been tried, by whether it is named there.
static const double NEAR_REWARD = 0.3, NAMED_PRIOR = 1, UNNAMED_PRIOR = 0.05;
// Thousands of drills lead nowhere, and together they must not outweigh the few that do.
static const double SHARPNESS = 3;
// A graph that ran a changed line is the best lead, and a wrong line most often needs other
// arguments.
static const double MUTANT_SHARE = 0.6, ARGUMENT_SHARE = 0.5;

struct Aim {
    Job *job;
    int drill_count;
    Drill *drills;
    double *rewards, *tries; // by Op.index; each starts as one try that gave the prior
    int kept_count;
    Arena *arenas[KEPT_GRAPHS];
    const Graph *kept[KEPT_GRAPHS]; // the latest that reached a line
};

// "avg_pool2d" is named by "_avg_pool2d_backward_", and so are its kin.
static bool is_named(const Op *op, const char *hints, Arena *arena) {
    for (int i = 0; i < op_count(); i++) {
        const Op *other = op_at(i);
        bool is_kin = other == op || (op_kin(op) && op_kin(other) == op_kin(op));
        if (is_kin && strstr(hints, arena_format(arena, "_%s_", other->name)))
            return true;
    }
    return false;
}

Aim *aim_new(Job *job, Arena *arena) {
    if (!job->baseline || job->target->rewrite_count == 0 || job->options->no_guidance)
        return NULL;
    Aim *aim = ARENA_ARRAY(arena, Aim, 1);
    *aim = (Aim){job, .rewards = ARENA_ARRAY(arena, double, op_count()),
                 .tries = ARENA_ARRAY(arena, double, op_count())};
    aim->drills = drills_list(&job->gen, arena, &aim->drill_count);
    for (int i = 0; i < op_count(); i++) {
        aim->rewards[i] =
            is_named(op_at(i), job->target->hints, arena) ? NAMED_PRIOR : UNNAMED_PRIOR;
        aim->tries[i] = 1;
    }
    for (int i = 0; i < KEPT_GRAPHS; i++)
        aim->arenas[i] = arena_new();
    return aim->drill_count > 0 ? aim : NULL;
}

static double promise_of(const Aim *aim, const Op *op) {
    return aim->rewards[op->index] / aim->tries[op->index];
}

// A template's ops are drawn later, so it counts as its most promising one, shared among them all.
static double weight_of(const Aim *aim, const Drill *drill) {
    if (drill->op)
        return drill->weight * pow(promise_of(aim, drill->op), SHARPNESS);
    double best = 0;
    int count = 0;
    for (const char *at = drill_template_text(&aim->job->gen, drill); *at;) {
        char name[48];
        size_t length = strspn(at, "abcdefghijklmnopqrstuvwxyz0123456789_");
        snprintf(name, sizeof name, "%.*s", (int)length, at);
        const Op *op = length > 1 ? op_find(name) : NULL;
        best = op ? fmax(best, promise_of(aim, op)) : best;
        count += op != NULL;
        at += length ? length : 1;
    }
    return drill->weight * pow(best, SHARPNESS) / sqrt(count + 1);
}

const Graph *aim_draw(Aim *aim, Arena *arena) {
    Job *job = aim->job;
    int kept = aim->kept_count < KEPT_GRAPHS ? aim->kept_count : KEPT_GRAPHS;
    if (kept > 0 && random_chance(&job->random, MUTANT_SHARE)) {
        const Graph *parent = aim->kept[random_below(&job->random, kept)];
        const Graph *child = random_chance(&job->random, ARGUMENT_SHARE)
                                 ? gen_mutate_argument(&job->gen, parent, &job->random, arena)
                                 : NULL;
        return child ? child : gen_mutate(&job->gen, parent, &job->random, arena);
    }
    const Drill *chosen = aim->drills;
    double total = 0;
    for (const Drill *drill = aim->drills; drill < aim->drills + aim->drill_count; drill++) {
        double weight = weight_of(aim, drill);
        total += weight;
        chosen = random_unit(&job->random) * total < weight ? drill : chosen;
    }
    return drill_graph(&job->gen, chosen, &job->random, arena);
}

void aim_learn(Aim *aim, const Graph *graph, const Feedback *feedback) {
    const Target *target = aim->job->target;
    int reached = 0;
    for (int i = 0; i < target->rewrite_count; i++)
        reached += feedback_has(feedback, target->rewrite_names[i]);
    double reward = reached ? NEAR_REWARD + (1 - NEAR_REWARD) * reached / target->rewrite_count
                            : NEAR_REWARD * feedback_has(feedback, "near-the-change");
    // Of several ops, any one may have led there.
    double share = 1.0 / graph_op_count(graph);
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node_is_input(node) || node->call.aten)
            continue;
        aim->rewards[node->call.op->index] += share * reward;
        aim->tries[node->call.op->index] += share;
    }
    if (!reached || graph->input_elements > KEPT_ELEMENTS)
        return;
    int place = aim->kept_count++ % KEPT_GRAPHS;
    arena_reset(aim->arenas[place]);
    aim->kept[place] = graph_clone(graph, aim->arenas[place]);
}
