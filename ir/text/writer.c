// Writes graph files with their large tensors beside them. All is written under temporary names
// first, and only then renamed: the tensors, and last the graphs that name them.
#include "ir/text/npy.h"
#include "ir/text/printer.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

enum { MAX_INLINE_BESIDE_FILES = 16 };

typedef struct {
    const char *path, *temporary;
    bool is_tensor, is_new;
} Draft;

typedef struct {
    Arena *arena;
    Error *error;
    int count;
    Draft *drafts;
} Writer;

static bool fail_to_write(const Writer *writer, const char *path) {
    return error_set(writer->error, "cannot write %s: %s", path, strerror(errno));
}

static FILE *open_draft(Writer *writer, const char *path, bool is_tensor) {
    const char *temporary = arena_format(writer->arena, "%s.%d.tmp", path, (int)getpid());
    FILE *file = fopen(temporary, "wxe");
    if (!file) {
        fail_to_write(writer, path);
        return NULL;
    }
    *ARENA_PUSH(writer->arena, writer->drafts, writer->count) =
        (Draft){path, temporary, is_tensor, access(path, F_OK) != 0};
    return file;
}

static bool close_draft(const Writer *writer, FILE *file, const char *path) {
    // Or a power cut could leave the new name on an empty file.
    bool written = fflush(file) == 0 && !ferror(file) && fsync(fileno(file)) == 0;
    return (fclose(file) == 0 && written) || fail_to_write(writer, path);
}

static bool is_drafted(const Writer *writer, const char *path) {
    for (int i = 0; i < writer->count; i++)
        if (strcmp(writer->drafts[i].path, path) == 0)
            return true;
    return false;
}

// By its contents, so that graphs share their weights and none replaces a tensor of another.
static const char *tensor_file_name(const Node *node, Arena *arena) {
    const Input *input = &node->input;
    const char *form =
        arena_format(arena, "%s%s%d", DTYPES[input->dtype].name,
                     shape_text(&input->layout.shape).text, layout_is_plain(&input->layout));
    uint64_t hash = XXH3_64bits_withSeed(input->data, input_buffer_size(input),
                                         XXH3_64bits(form, strlen(form)));
    return arena_format(arena, "%.100s-%016" PRIx64 ".npy", node->name, hash);
}

static bool draft_tensor(Writer *writer, const char *graph_path, const char *name,
                         const Input *input) {
    const char *slash = strrchr(graph_path, '/');
    int folder_length = slash ? (int)(slash + 1 - graph_path) : 0;
    const char *path = arena_format(writer->arena, "%.*s%s", folder_length, graph_path, name);
    if (is_drafted(writer, path))
        return true;
    FILE *file = open_draft(writer, path, true);
    if (file)
        npy_write(file, input);
    return file && close_draft(writer, file, path);
}

static bool needs_more_than(const Node *node, int64_t values) {
    return node_owns_buffer(node) && layout_extent(&node->layout) > values &&
           !input_prints_briefly(&node->input);
}

// A graph that cannot be one file anyway reads better without pages of numbers.
static int64_t most_values_inline(const Graph *graph) {
    for (int i = 0; i < graph->node_count; i++)
        if (needs_more_than(&graph->nodes[i], MAX_INLINE_ELEMENTS))
            return MAX_INLINE_BESIDE_FILES;
    return MAX_INLINE_ELEMENTS;
}

static bool draft_graph(Writer *writer, const GraphFile *source) {
    const Graph *graph = source->graph;
    const char **names = ARENA_ARRAY(writer->arena, const char *, graph->node_count);
    int64_t most_inline = most_values_inline(graph);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        if (!needs_more_than(node, most_inline))
            continue;
        names[i] = tensor_file_name(node, writer->arena);
        if (!draft_tensor(writer, source->path, names[i], &node->input))
            return false;
    }
    FILE *file = open_draft(writer, source->path, false);
    if (file)
        print_graph_file(source, names, file);
    return file && close_draft(writer, file, source->path);
}

static bool rename_drafts(const Writer *writer, bool tensors) {
    for (int i = 0; i < writer->count; i++) {
        const Draft *draft = &writer->drafts[i];
        if (draft->is_tensor == tensors && rename(draft->temporary, draft->path) != 0)
            return fail_to_write(writer, draft->path);
    }
    return true;
}

static void remove_drafts(const Writer *writer) {
    for (int i = 0; i < writer->count; i++) {
        const Draft *draft = &writer->drafts[i];
        bool was_renamed = unlink(draft->temporary) != 0;
        if (was_renamed && draft->is_new)
            unlink(draft->path);
    }
}

bool graph_write_files(const GraphFile *files, int count, Error *error) {
    // An interrupt waits until the folder is in one state or the other.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    Writer writer = {arena_new(), error};
    bool written = true;
    for (int i = 0; written && i < count; i++)
        written = draft_graph(&writer, &files[i]);
    written = written && rename_drafts(&writer, true) && rename_drafts(&writer, false);
    if (!written)
        remove_drafts(&writer);
    arena_free(writer.arena);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return written;
}

bool graph_write_file(const Graph *graph, const char *path, Error *error) {
    return graph_write_files(&(GraphFile){graph, path}, 1, error);
}
