#include "exec/fused/frames.h"

#include <string.h>

void frames_fill(const Plan *plan, const char *sets, int count, char *frames) {
    const Graph *graph = plan->graph;
    memset(frames, GUARD_BYTE, plan->frame_size * (size_t)count);
    for (Ref ref = 0; ref < graph->step_count; ref++) {
        if (graph->steps[ref].kind != STEP_INPUT || !plan->steps[ref].stored)
            continue;
        Buffer buffer = plan_buffer(plan, ref);
        size_t offset = graph->nodes[graph->steps[ref].node].set_offset;
        for (size_t set = 0; set < (size_t)count && buffer.size > 0; set++)
            memcpy(frames + plan->frame_size * set + buffer.offset,
                   sets + graph->set_size * set + offset, buffer.size);
    }
}

static bool is_guard(const char *bytes, size_t size) {
    return (unsigned char)bytes[0] == GUARD_BYTE && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static bool guards_are_intact(const Plan *plan, const char *frame) {
    size_t end = 0;
    for (int i = 0; i < plan->buffer_count; i++) {
        if (!is_guard(frame + end, plan->buffers[i].offset - end))
            return false;
        end = plan->buffers[i].offset + plan->buffers[i].size;
    }
    return is_guard(frame + end, plan->frame_size - end);
}

void frames_collect(const Plan *plan, const char *frames, int count, Arena *arena,
                    Result *results) {
    const Graph *graph = plan->graph;
    int width = graph->observation_count;
    Observed *all = arena_alloc_raw(arena, sizeof *all * (size_t)width * (size_t)count);
    for (int set = 0; set < count; set++) {
        const char *frame = frames + plan->frame_size * (size_t)set;
        Observed *observed = all + (size_t)width * (size_t)set;
        for (int i = 0; i < width; i++) {
            Buffer buffer = plan_buffer(plan, graph->observations[i].step);
            observed[i] = set == 0 ? observed_expected(graph, i) : all[i];
            observed[i].data = arena_copy(arena, frame + buffer.offset, buffer.size);
        }
        results[set] = guards_are_intact(plan, frame)
                           ? (Result){.status = RUN_OK, .count = width, .observed = observed}
                           : (Result){RUN_DIED, "a kernel wrote outside its tensors"};
    }
}
