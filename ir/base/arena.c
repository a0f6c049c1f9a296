#include "ir/base/arena.h"

#include <sanitizer/asan_interface.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { ALIGNMENT = 16, FIRST_BLOCK = 16 << 10, LARGEST_BLOCK = 4 << 20 };
enum { EXIT_OUT_OF_MEMORY = 2 }; // the status of any error

typedef struct Block {
    struct Block *previous;
    size_t size;
    _Alignas(ALIGNMENT) char bytes[];
} Block;

struct Arena {
    Block *current;
    size_t used;
    Block *large; // allocations that have a block to themselves
};

static bool name_limit(int resource, const char *command) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return false;
    fprintf(stderr,
            "unfuse: this needs more memory than the limit of %.0f MB that `%s` sets; raise it, "
            "or use smaller tensors\n",
            (double)limit.rlim_cur / (1 << 20), command);
    return true;
}

static void *must(void *memory) {
    if (memory)
        return memory;
    if (!name_limit(RLIMIT_AS, "ulimit -v") && !name_limit(RLIMIT_DATA, "ulimit -d"))
        fputs("unfuse: out of memory: use smaller tensors, or a larger machine\n", stderr);
    _exit(EXIT_OUT_OF_MEMORY);
}

// Unused bytes stay poisoned, so that ASan sees overruns inside a block too.
static Block *block_new(size_t size, Block *previous) {
    Block *block = must(malloc(sizeof(Block) + size));
    block->previous = previous;
    block->size = size;
    ASAN_POISON_MEMORY_REGION(block->bytes, size);
    return block;
}

static void blocks_free(Block *block) {
    while (block) {
        Block *previous = block->previous;
        free(block);
        block = previous;
    }
}

Arena *arena_new(void) {
    Arena *arena = must(calloc(1, sizeof *arena));
    arena->current = block_new(FIRST_BLOCK, NULL);
    return arena;
}

void arena_free(Arena *arena) {
    if (!arena)
        return;
    blocks_free(arena->current);
    blocks_free(arena->large);
    free(arena);
}

void arena_reset(Arena *arena) {
    blocks_free(arena->current->previous);
    blocks_free(arena->large);
    arena->current->previous = arena->large = NULL;
    arena->used = 0;
    ASAN_POISON_MEMORY_REGION(arena->current->bytes, arena->current->size);
}

void *arena_alloc_raw(Arena *arena, size_t size) {
    size_t padded = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    size_t next_size =
        arena->current->size < LARGEST_BLOCK ? arena->current->size * 2 : (size_t)LARGEST_BLOCK;
    char *memory;
    if (arena->used + padded <= arena->current->size) {
        memory = arena->current->bytes + arena->used;
        arena->used += padded;
    } else if (padded > LARGEST_BLOCK / 4) {
        arena->large = block_new(padded, arena->large);
        memory = arena->large->bytes;
    } else {
        arena->current = block_new(padded > next_size ? padded : next_size, arena->current);
        arena->used = padded;
        memory = arena->current->bytes;
    }
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    return memory;
}

void *arena_alloc(Arena *arena, size_t size) {
    return memset(arena_alloc_raw(arena, size), 0, size);
}

void *arena_copy(Arena *arena, const void *bytes, size_t size) {
    void *copy = arena_alloc_raw(arena, size);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *arena_string(Arena *arena, const char *text) {
    return arena_copy(arena, text, strlen(text) + 1);
}

char *arena_format(Arena *arena, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = NULL;
    int length = vasprintf(&text, format, args);
    va_end(args);
    char *copy = arena_string(arena, must(length < 0 ? NULL : text));
    free(text);
    return copy;
}

ArenaStream *arena_stream_open(Arena *arena) {
    ArenaStream *stream = ARENA_ARRAY(arena, ArenaStream, 1);
    stream->arena = arena;
    stream->file = must(open_memstream(&stream->buffer, &stream->size));
    return stream;
}

char *arena_stream_close(ArenaStream *stream) {
    fclose(stream->file);
    char *text = arena_copy(stream->arena, must(stream->buffer), stream->size + 1);
    free(stream->buffer);
    return text;
}

void *arena_grow(Arena *arena, void *items, int count, size_t item_size) {
    bool is_full = !items || (count >= ARENA_FIRST_CAPACITY && (count & (count - 1)) == 0);
    if (!is_full)
        return items;
    size_t capacity = count < ARENA_FIRST_CAPACITY ? ARENA_FIRST_CAPACITY : 2 * (size_t)count;
    void *grown = arena_alloc(arena, capacity * item_size);
    return items ? memcpy(grown, items, (size_t)count * item_size) : grown;
}
