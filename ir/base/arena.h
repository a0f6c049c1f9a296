// A bump allocator. Everything that belongs to one graph or one case lives in one arena and is
// freed with it. Running out of memory ends the process: sizes are checked before this.
#pragma once

#include <stddef.h>
#include <stdio.h>

typedef struct Arena Arena;

Arena *arena_new(void);
void arena_free(Arena *arena);
// Forgets every allocation and keeps some memory for reuse.
void arena_reset(Arena *arena);

// Zeroed, aligned to 16 bytes, and never NULL, even for a size of 0.
void *arena_alloc(Arena *arena, size_t size);
// The same without zeroing, for large buffers that are written at once.
void *arena_alloc_raw(Arena *arena, size_t size);
void *arena_copy(Arena *arena, const void *bytes, size_t size);
char *arena_string(Arena *arena, const char *text);
char *arena_format(Arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Collects what is printed to `file`. arena_stream_close ends that, and gives the text.
typedef struct {
    FILE *file;
    size_t size; // of the text, once it is closed
    char *buffer;
    Arena *arena;
} ArenaStream;
ArenaStream *arena_stream_open(Arena *arena);
char *arena_stream_close(ArenaStream *stream);

// Makes room for item number `count` in an array that only this function has grown. Its
// capacity starts here and doubles.
enum { ARENA_FIRST_CAPACITY = 8 };
void *arena_grow(Arena *arena, void *items, int count, size_t item_size);

#define ARENA_ARRAY(arena, type, count) ((type *)arena_alloc(arena, sizeof(type) * (size_t)(count)))
#define ARENA_PUSH(arena, items, count)                                                            \
    ((items) = arena_grow(arena, items, count, sizeof *(items)), &(items)[(count)++])
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))
