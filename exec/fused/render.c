#include "exec/fused/render.h"

#include "exec/fused/emit.h"

#include <inttypes.h>
#include <stdlib.h>

static Index open_loop(Emitter *emitter, const char *macro, const char *name, int64_t count) {
    writer_open(emitter->writer, "%s(%s, %" PRId64 ")", macro, name, count);
    return index_variable(&emitter->indexer, name, count);
}

static void render_by_thread(Emitter *emitter, const Step *root) {
    Index index = open_loop(emitter, "EACH", "i", root->elements);
    emit_store(emitter, "i", emit_value(emitter, emitter->root, index));
    writer_close(emitter->writer);
}

// A block makes each element. Its threads share the split folds, and all compute what follows.
static void render_by_block(Emitter *emitter, const Step *root) {
    Index index = open_loop(emitter, "EACH_BLOCK", "i", root->elements);
    const char *value = emit_value(emitter, emitter->root, index);
    writer_open(emitter->writer, "EACH_THREAD(t, 1)");
    emit_store(emitter, "i", value);
    writer_close(emitter->writer);
    writer_line(emitter->writer, "BARRIER;");
    writer_close(emitter->writer);
}

static void render_scan(Emitter *emitter, const Step *root) {
    emit_scan(emitter, open_loop(emitter, "EACH", "row", root->elements / step_row_length(root)));
    writer_close(emitter->writer);
}

// One thread applies the values in order, so that the last of repeated positions wins.
static void render_scatter(Emitter *emitter, const Step *root) {
    Writer *writer = emitter->writer;
    writer_open(writer, "EACH_BLOCK(block, 1)");
    Index index = open_loop(emitter, "EACH_THREAD", "i", root->elements);
    emit_store(emitter, "i", emit_value(emitter, root->operands[0], index));
    writer_close(writer);
    int64_t count = emitter->steps[root->operands[1]].elements;
    if (count > 0) {
        writer_line(writer, "BARRIER;");
        writer_open(writer, "EACH_THREAD(t, 1)");
        writer_open(writer, "for (int k = 0; k < %" PRId64 "; k += 1)", count);
        Index k = index_variable(&emitter->indexer, "k", count);
        Index place = emit_position(emitter, root->operands[1], k, root->elements);
        const char *position = index_text(&emitter->indexer, &place);
        const char *value = emit_value(emitter, root->operands[2], k);
        if (root->fold != FOLD_REPLACE) {
            const char *load = load_text(emitter, emitter->root, root->dtype, position);
            const char *old = emit_constant(emitter, root->dtype, load, "load");
            value = fold_text(emitter, root->fold, root->dtype, old, value);
        }
        emit_store(emitter, position, value);
        writer_close(writer);
        writer_close(writer);
    }
    writer_close(writer);
}

static const char *emit_sort_key(Emitter *emitter, const Step *root, const char *index) {
    Ref operand = emitter->plan->steps[root->operands[0]].source;
    DType dtype = emitter->steps[operand].dtype;
    const char *position = EMIT_TEXT(emitter, "start + %s", index);
    return emit_constant(emitter, dtype, load_text(emitter, operand, dtype, position), "load");
}

// Inserts order[k] among the indices before it that are a multiple of `gap` away.
static void emit_insertion(Emitter *emitter, const Step *root) {
    Writer *writer = emitter->writer;
    writer_line(writer, "const int moving = order[k];");
    const char *key = emit_sort_key(emitter, root, "moving");
    writer_line(writer, "int slot = k;");
    writer_open(writer, "for (; slot >= gap; slot -= gap)");
    writer_line(writer, "const int other = order[slot - gap];");
    const char *rival = emit_sort_key(emitter, root, "other");
    const char *low = root->sort.descending ? key : rival;
    const char *high = root->sort.descending ? rival : key;
    writer_line(writer, "const int ahead = %s < %s || (%s != %s && %s == %s);", low, high, high,
                high, low, low);
    writer_line(writer, "const int tied = %s == %s || (%s != %s && %s != %s);", low, high, high,
                high, low, low);
    writer_line(writer, "if (ahead || (tied && other < moving)) break;");
    writer_line(writer, "order[slot] = other;");
    writer_close(writer);
    writer_line(writer, "order[slot] = moving;");
}

// A Shell sort of each row's indices. Ties go by index, which makes it stable.
static void render_sort(Emitter *emitter, const Step *root) {
    Writer *writer = emitter->writer;
    int64_t length = step_row_length(root);
    open_loop(emitter, "EACH", "row", root->elements / length);
    writer_line(writer, "const int start = row * %" PRId64 ";", length);
    writer_line(writer, "int *order = BUFFER(int, %zu) + start;",
                emitter->plan->steps[emitter->root].order);
    writer_line(writer, "for (int k = 0; k < %" PRId64 "; k += 1) order[k] = k;", length);
    writer_open(writer, "for (int gap = %" PRId64 "; gap > 1;)", length);
    writer_line(writer, "gap = gap / 3 + 1;");
    writer_open(writer, "for (int k = gap; k < %" PRId64 "; k += 1)", length);
    emit_insertion(emitter, root);
    writer_close(writer);
    writer_close(writer);
    writer_open(writer, "for (int k = 0; k < %" PRId64 "; k += 1)", length);
    emit_store(emitter, "start + k",
               root->sort.indices ? "order[k]" : emit_sort_key(emitter, root, "order[k]"));
    writer_close(writer);
    writer_close(writer);
}

static void render_kernel(const Plan *plan, const Kernel *kernel, FILE *file, Arena *scratch) {
    const Graph *graph = plan->graph;
    const Step *root = &graph->steps[kernel->root];
    const Op *op = graph->nodes[root->node].call.op;
    Writer writer = {file, scratch};
    Known **known = ARENA_ARRAY(scratch, Known *, kernel->root + 1);
    Emitter emitter = {plan, graph->steps, kernel->root, &writer, {&writer}, known};
    writer_line(&writer, "\n// %s%s, from %s", DTYPES[root->dtype].name,
                shape_text(&root->shape).text, op ? op->name : "an input");
    writer_open(&writer, "KERNEL(%s)", kernel->name);
    if (root->kind == STEP_SCAN)
        render_scan(&emitter, root);
    else if (root->kind == STEP_SORT)
        render_sort(&emitter, root);
    else if (root->kind == STEP_SCATTER)
        render_scatter(&emitter, root);
    else if (plan->steps[kernel->root].threads > 0)
        render_by_block(&emitter, root);
    else
        render_by_thread(&emitter, root);
    writer_close(&writer);
}

char *render_kernels(const Plan *plan, Arena *arena) {
    ArenaStream *text = arena_stream_open(arena);
    Arena *scratch = arena_new();
    for (int i = 0; i < plan->kernel_count; i++) {
        arena_reset(scratch);
        render_kernel(plan, &plan->kernels[i], text->file, scratch);
    }
    arena_free(scratch);
    return arena_stream_close(text);
}
