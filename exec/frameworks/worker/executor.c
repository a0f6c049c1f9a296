#include "exec/frameworks/worker/executor.h"

#include "exec/frameworks/python_text.h"
#include "exec/frameworks/settings.h"
#include "exec/frameworks/worker/requests.h"

#include <string.h>

enum {
    // A graph's second gradient runs the backward pass of its whole unit again.
    MAX_GRADIENT_MEMBERS = 16,
    // Beyond this a compile's fixed cost is spread thin, and a failed one loses too much.
    MAX_UNIT_OPS = 240,
    // Each death costs a new process and a compile. The sets after that many share their result.
    MAX_DEATHS = 8,
    // Each side copies a request several times, and fresh pages would cost more than the copies.
    MAX_REQUEST_BYTES = 2 << 20,
};

struct Pack {
    Arena *arena;
    int count;
    Member *members;
    bool is_started;
    bool lacks_features; // asking for them gave an error, which each member would compile to repeat
};

static Unit *unit_new(Worker *worker, Side side, Arena *arena) {
    Unit *unit = ARENA_ARRAY(arena, Unit, 1);
    *unit = (Unit){worker, side, arena};
    return unit;
}

static void unit_add(Unit *unit, Member *member) {
    *ARENA_PUSH(unit->arena, unit->members, unit->count) = member;
    member->unit = unit;
}

static bool same_settings(const Graph *a, const Graph *b) {
    json_t *first = settings_to_json(a->settings, a->setting_count);
    json_t *second = settings_to_json(b->settings, b->setting_count);
    bool same = json_equal(first, second);
    json_decref(first);
    json_decref(second);
    return same;
}

// Dynamo compiles again whenever a 0-d f64 input turns NaN, and that would cost the whole unit.
static bool needs_own_unit(const Graph *graph) {
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (node_is_input(node) && !node->input.is_scalar && node->dtype == DTYPE_F64 &&
            node->layout.shape.rank == 0)
            return true;
    return graph->earlier_call_count > 0;
}

static int count_ops(const Unit *unit) {
    int count = 0;
    for (int i = 0; i < unit->count; i++)
        count += graph_op_count(unit->members[i]->graph);
    return count;
}

// One gradient would turn the whole unit from inference code into training code.
static bool can_join(const Unit *unit, const Graph *graph) {
    const Graph *first = unit->members[0]->graph;
    json_int_t limit = json_integer_value(json_object_get(unit->worker->info, "max_programs"));
    bool gradients = python_has_after(graph);
    return unit->side == SIDE_COMPILED && !unit->worker->target->compiles_apart &&
           unit->count < limit && count_ops(unit) < MAX_UNIT_OPS && !needs_own_unit(graph) &&
           !needs_own_unit(first) && gradients == python_has_after(first) &&
           (!gradients || unit->count < MAX_GRADIENT_MEMBERS) && same_settings(first, graph);
}

// Takes the suspect out if there is one, and otherwise halves the unit.
static void split(Unit *unit) {
    unit_release(unit);
    Unit *parts[2] = {unit_new(unit->worker, unit->side, unit->arena),
                      unit_new(unit->worker, unit->side, unit->arena)};
    for (int i = 0; i < unit->count; i++)
        unit_add(parts[unit->suspect >= 0 ? i == unit->suspect : i >= unit->count / 2],
                 unit->members[i]);
}

// Leaves the member in a unit that is loaded, or alone in one that cannot be.
static bool prepare(Member *member, Error *error) {
    bool was_stopped = false;
    while (!unit_is_loaded(member->unit) && member->unit->failure.status == RUN_OK) {
        Unit *unit = member->unit;
        bool fresh = unit->worker->loads[unit->side] == 0;
        if (!unit_load(unit, error))
            return false;
        // What ran before may have damaged the process, and a kill from outside may not recur.
        bool is_stopped = unit->failure.status == RUN_UNCHECKED && !unit->worker->loads[unit->side];
        bool may_pass = is_stopped ? !was_stopped : unit->failure.status == RUN_DIED && !fresh;
        if (unit->failure.status != RUN_OK && unit->count > 1)
            split(unit);
        else if (may_pass)
            unit->failure = (Result){RUN_OK};
        was_stopped = is_stopped && unit->count == 1;
    }
    return true;
}

// A graph that is alone in its unit goes first, since its kernels can be built with a later unit's.
static bool start(Pack *pack, Error *error) {
    if (pack->is_started || pack->count == 0)
        return true;
    pack->is_started = true;
    Member *last = &pack->members[pack->count - 1];
    for (int i = pack->count - 1; i >= 0; i--)
        if (pack->members[i].unit->count > 1)
            last = &pack->members[i];
    for (Member *member = pack->members; member < pack->members + pack->count; member++) {
        Unit *unit = member->unit;
        if (unit->count > 1 || member == last)
            continue;
        unit->more_follow = true;
        bool ok = prepare(member, error);
        unit->more_follow = false;
        if (!ok)
            return false;
    }
    return prepare(last, error);
}

static void fail_rows(const Batch *batch, const Result *failure, Arena *arena) {
    Result result = {failure->status, arena_string(arena, failure->message)};
    for (int i = 0; i < batch->row_count; i++)
        batch->jobs[0].results[batch->rows[i]] = result;
}

static Batch some_rows(const Batch *batch, int first, int count) {
    return (Batch){batch->jobs, batch->job_count, batch->rows + first, count};
}

// Finds the input sets that kill a graph which is alone in its unit.
static bool run_one_by_one(const Batch *batch, Arena *arena, Error *error) {
    Member *member = batch->jobs[0].member;
    int deaths = 0;
    for (int i = 0; i < batch->row_count; i++) {
        if (!prepare(member, error))
            return false;
        Result loss = member->unit->failure;
        Batch row = some_rows(batch, i, 1);
        if (loss.status == RUN_OK && !unit_run(member->unit, &row, arena, &loss, error))
            return false;
        if (loss.status == RUN_OK)
            continue;
        if (loss.status == RUN_TIMED_OUT || ++deaths == MAX_DEATHS) {
            Batch rest = some_rows(batch, i, batch->row_count - i);
            fail_rows(&rest, &loss, arena);
            break;
        }
        fail_rows(&row, &loss, arena);
    }
    return true;
}

static bool run_batch(const Batch *batch, Arena *arena, Error *error);

// An exception ends the call for the whole unit. Running half of the graphs on those rows again,
// beside the examples of the others, finds whose it was without a compile.
static bool attribute_exceptions(const Batch *batch, Arena *arena, Error *error) {
    int *rows = ARENA_ARRAY(arena, int, batch->row_count);
    int count = 0;
    for (int i = 0; i < batch->row_count; i++)
        if (batch->jobs[0].results[batch->rows[i]].status != RUN_OK)
            rows[count++] = batch->rows[i];
    if (count == 0 || batch->job_count == 1)
        return true;
    int half = batch->job_count / 2;
    return run_batch(&(Batch){batch->jobs, half, rows, count}, arena, error) &&
           run_batch(&(Batch){batch->jobs + half, batch->job_count - half, rows, count}, arena,
                     error);
}

static int rows_in_a_request(const Unit *unit) {
    size_t size = 1;
    for (int i = 0; i < unit->count; i++)
        size += unit->members[i]->arguments.size;
    return (int)(MAX_REQUEST_BYTES / size) + 1;
}

// For the rows that were left when the worker was lost.
static bool recover(Unit *unit, const Batch *batch, const Result *loss, bool fresh, Arena *arena,
                    Error *error) {
    if (unit->count > 1) {
        split(unit);
        return run_batch(batch, arena, error);
    }
    // Where an op's time goes by its values, as a polynomial's does by its degree, each row may
    // keep its own deadline, and all of them together take minutes.
    if (loss->status == RUN_TIMED_OUT && unit_is_dispensable(unit) && batch->row_count > 1) {
        Batch first = some_rows(batch, 0, 1), rest = some_rows(batch, 1, batch->row_count - 1);
        fail_rows(&rest, loss, arena);
        return run_one_by_one(&first, arena, error);
    }
    if (!fresh || batch->row_count > 1 || loss->status == RUN_UNCHECKED)
        return run_one_by_one(batch, arena, error);
    fail_rows(batch, loss, arena);
    return true;
}

// For jobs that are all in one unit, which has been prepared. It runs all its rows before the next
// unit runs any, since a death costs every unit that is loaded.
static bool run_unit(Unit *unit, const Batch *batch, Arena *arena, Error *error) {
    if (unit->failure.status != RUN_OK) {
        fail_rows(batch, &unit->failure, arena);
        // A shortage may pass, and a case that is run again must not be lost to it.
        if (unit->failure.status == RUN_UNCHECKED)
            unit->failure = (Result){RUN_OK};
        return true;
    }
    bool fresh = unit->worker->loads[unit->side] == 1;
    Result loss = {RUN_OK};
    int done = 0;
    for (int step = rows_in_a_request(unit); done < batch->row_count && loss.status == RUN_OK;) {
        int left = batch->row_count - done;
        Batch request = some_rows(batch, done, left < step ? left : step);
        if (!unit_run(unit, &request, arena, &loss, error))
            return false;
        done += loss.status == RUN_OK ? request.row_count : 0;
    }
    Batch finished = some_rows(batch, 0, done),
          rest = some_rows(batch, done, batch->row_count - done);
    return (loss.status == RUN_OK ||
            recover(unit, &rest, &loss, fresh && done == 0, arena, error)) &&
           attribute_exceptions(&finished, arena, error);
}

static bool run_batch(const Batch *batch, Arena *arena, Error *error) {
    bool *done = ARENA_ARRAY(arena, bool, batch->job_count);
    Job *jobs = ARENA_ARRAY(arena, Job, batch->job_count);
    for (int i = 0; i < batch->job_count; i++) {
        if (done[i])
            continue;
        if (!prepare(batch->jobs[i].member, error))
            return false;
        Unit *unit = batch->jobs[i].member->unit;
        Batch part = {jobs, 0, batch->rows, batch->row_count};
        for (int k = i; k < batch->job_count; k++) {
            if (batch->jobs[k].member->unit == unit) {
                jobs[part.job_count++] = batch->jobs[k];
                done[k] = true;
            }
        }
        if (!run_unit(unit, &part, arena, error))
            return false;
    }
    return true;
}

static bool run_jobs(const Job *jobs, int job_count, int count, Arena *arena, Error *error) {
    int *rows = ARENA_ARRAY(arena, int, count);
    for (int i = 0; i < count; i++)
        rows[i] = i;
    return run_batch(&(Batch){jobs, job_count, rows, count}, arena, error);
}

static bool run(Executor *self, Pack *pack, int index, const void *sets, int count, Arena *arena,
                Result *results, Error *error) {
    (void)self;
    return start(pack, error) &&
           run_jobs(&(Job){&pack->members[index], sets, results}, 1, count, arena, error);
}

static bool run_pack(Executor *self, Pack *pack, const void *const *sets, int count, Arena *arena,
                     Result *const *results, Error *error) {
    (void)self;
    Job *jobs = ARENA_ARRAY(arena, Job, pack->count);
    int job_count = 0;
    for (int i = 0; i < pack->count; i++)
        if (sets[i])
            jobs[job_count++] = (Job){&pack->members[i], sets[i], results[i]};
    return start(pack, error) && run_jobs(jobs, job_count, count, arena, error);
}

static void release(Executor *self, Pack *pack) {
    (void)self;
    if (!pack)
        return;
    for (int i = 0; i < pack->count; i++)
        unit_release(pack->members[i].unit);
    arena_free(pack->arena);
}

// Only groups the graphs. A unit is loaded when one of its members is first needed.
static Pack *compile(Executor *self, const Graph *const *graphs, int count, Error *error) {
    const WorkerExecutor *executor = (WorkerExecutor *)self;
    Worker *worker = executor->worker;
    if (worker->worn[executor->side] && !worker_refresh(worker, executor->side, error))
        return NULL;
    Arena *arena = arena_new();
    Pack *pack = ARENA_ARRAY(arena, Pack, 1);
    *pack = (Pack){arena, count, ARENA_ARRAY(arena, Member, count)};
    for (int i = 0; i < count; i++) {
        pack->members[i] = member_new(graphs[i], false, arena);
        Unit *unit = NULL;
        for (int k = 0; k < i && !unit; k++)
            if (can_join(pack->members[k].unit, graphs[i]))
                unit = pack->members[k].unit;
        unit_add(unit ? unit : unit_new(worker, executor->side, arena), &pack->members[i]);
        pack->members[i].unit->is_interpreted = executor->interprets;
    }
    return pack;
}

static int copy_features(const Member *member, uint32_t *hashes, int capacity) {
    int count = member->feature_count < capacity ? member->feature_count : capacity;
    for (int i = 0; i < count; i++)
        hashes[i] = member->features[i];
    return count;
}

static int features(Executor *self, Pack *pack, int index, uint32_t *hashes, int capacity) {
    (void)self;
    Member *member = &pack->members[index];
    Error ignored; // the next run reports it
    pack->lacks_features = pack->lacks_features || !start(pack, &ignored) ||
                           (!member->features && !prepare(member, &ignored));
    return pack->lacks_features ? 0 : copy_features(member, hashes, capacity);
}

static const char *source(Executor *self, Pack *pack, int index, Arena *arena) {
    (void)self;
    Member *member = &pack->members[index];
    Error ignored; // the next run reports it
    const char *text = prepare(member, &ignored) ? unit_source(member->unit, arena) : NULL;
    return text ? text : "";
}

WorkerExecutor worker_executor(Worker *worker, Side side) {
    Executor executor = {.compile = compile, .run = run, .release = release, .run_pack = run_pack};
    if (side == SIDE_COMPILED) {
        executor.features = features;
        executor.source = source;
    }
    return (WorkerExecutor){executor, worker, side};
}

WorkerExecutor worker_interpreter(Worker *worker) {
    WorkerExecutor interpreter = worker_executor(worker, SIDE_EAGER);
    interpreter.executor.features = features;
    interpreter.interprets = true;
    return interpreter;
}

bool worker_run_band(Worker *worker, const Graph *graph, const void *set, Arena *arena,
                     Result *results, Error *error) {
    Member member = member_new(graph, true, arena);
    unit_add(unit_new(worker, SIDE_EAGER, arena), &member);
    uint8_t *sets = arena_alloc_raw(arena, BAND_RUNS * graph->set_size);
    for (size_t i = 0; i < BAND_RUNS; i++)
        memcpy(sets + i * graph->set_size, set, graph->set_size);
    bool ok = run_jobs(&(Job){&member, sets, results}, 1, BAND_RUNS, arena, error);
    unit_release(member.unit);
    return ok;
}
