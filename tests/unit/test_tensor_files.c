#include "ir/graph_build.h"
#include "ir/text.h"

#include <ftw.h>
#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

static Arena *arena;
static const char *root, *folder;

static const char *in_folder(const char *name) {
    return arena_format(arena, "%s/%s", folder, name);
}

static int make_folder(void **state) {
    (void)state;
    root = mkdtemp(arena_string(arena, P_tmpdir "/unfuse-test-XXXXXX"));
    folder = arena_format(arena, "%s/graphs", root);
    return mkdir(folder, 0700);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int remove_folder(void **state) {
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static int count_files(const char *pattern) {
    glob_t found = {0};
    glob(in_folder(pattern), 0, NULL, &found);
    int count = (int)found.gl_pathc;
    globfree(&found);
    return count;
}

static void write_npy(const char *name, const char *header, const void *data, size_t size) {
    FILE *file = fopen(in_folder(name), "wb");
    fprintf(file, "\x93NUMPY%c%c%c%c%s\n", 1, 0, (int)strlen(header) + 1, 0, header);
    fwrite(data, 1, size, file);
    fclose(file);
}

static const Graph *read_with(const char *declaration, const char *name, Error *error) {
    FILE *file = fopen(in_folder("case.graph"), "w");
    fprintf(file, "unfuse 1\nx = %s file(\"%s\")\nreturn x\n", declaration, name);
    fclose(file);
    return graph_read_file(in_folder("case.graph"), arena, error);
}

static void assert_refused(const char *declaration, const char *name, const char *part) {
    Error error;
    assert_null(read_with(declaration, name, &error));
    if (!strstr(error.message, part))
        fail_msg("no \"%s\" in:\n%s", part, error.message);
}

// Large inputs of every dtype, with no rule that could stand for their values.
static Graph *large_graph(void) {
    Graph *graph = graph_new(arena);
    Error error;
    Random random = {1};
    int outputs[DTYPE_COUNT];
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        Input input = {.dtype = dtype, .layout = layout_contiguous(&SHAPE(50, 90))};
        if (dtype % 2)
            input.layout = (Layout){SHAPE(50, 90), {1, 60}, 3};
        uint8_t *data = arena_alloc(arena, input_buffer_size(&input));
        for (size_t i = 0; i < input_buffer_size(&input); i++)
            data[i] = (uint8_t)random_below(&random, dtype == DTYPE_BOOL ? 2 : 256);
        input.data = data;
        outputs[dtype] = graph_add_input(graph, NULL, &input, &error);
    }
    assert_true(graph_finish(graph, outputs, DTYPE_COUNT, &error));
    return graph;
}

static void every_bit_survives_and_graphs_share_their_tensors(void **state) {
    (void)state;
    const Graph *graph = large_graph();
    Error error;
    GraphFile files[] = {{graph, in_folder("a.graph"), "two\nlines"},
                         {graph, in_folder("b.graph")}};
    assert_true(graph_write_files(files, 2, &error));
    assert_int_equal(count_files("*.npy"), DTYPE_COUNT);
    assert_int_equal(count_files("*"), DTYPE_COUNT + 2);
    const Graph *again = graph_read_file(files[0].path, arena, &error);
    assert_non_null(again);
    assert_int_equal(graph_hash(again), graph_hash(graph));

    const char *whole = graph_to_text(again, arena);
    again = graph_parse(whole, strlen(whole), "stored", NULL, arena, &error);
    assert_non_null(again);
    assert_int_equal(graph_hash(again), graph_hash(graph));
}

static void a_failed_write_leaves_nothing(void **state) {
    (void)state;
    const Graph *graph = large_graph();
    Error error;
    GraphFile files[] = {{graph, in_folder("a.graph")}, {graph, in_folder("absent/b.graph")}};
    assert_false(graph_write_files(files, 2, &error));
    assert_int_equal(count_files("*"), 0);

    mkdir(in_folder("taken"), 0700);
    assert_false(graph_write_file(graph, in_folder("taken"), &error));
    assert_int_equal(count_files("*"), 1);
}

static const char PLAIN[] = "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }";
static const float VALUES[] = {1, 2, 3, 4, 5, 6, 7};

static void a_transposed_array_reads_in_row_major_order(void **state) {
    (void)state;
    write_npy("t.npy", "{'descr': '<f4', 'fortran_order': True, 'shape': (2, 3), }", VALUES, 24);
    Error error;
    const Graph *graph = read_with("f32[2, 3]", "t.npy", &error);
    assert_non_null(graph);
    assert_memory_equal(graph->nodes[0].input.data, ((float[]){1, 3, 5, 2, 4, 6}), 24);
}

static void big_endian_files_read_as_their_values(void **state) {
    (void)state;
    write_npy("f.npy", "{'descr': '>f4', 'fortran_order': False, 'shape': (2,), }",
              "\x3f\x80\0\0\xc0\x20\0\0", 8);
    write_npy("i.npy", "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2), }",
              "\0\1\0\2\1\0\xff\xfe", 8);
    Error error;
    const Graph *floats = read_with("f32[2]", "f.npy", &error);
    const Graph *integers = read_with("i16[2, 2]", "i.npy", &error);
    assert_true(floats && integers);
    assert_memory_equal(floats->nodes[0].input.data, ((float[]){1, -2.5F}), 8);
    assert_memory_equal(integers->nodes[0].input.data, ((int16_t[]){1, 256, 2, -2}), 8);
}

static void gaps_are_written_and_read_but_are_no_part_of_the_case(void **state) {
    (void)state;
    static const char TEXT[] = "unfuse 1\nunchecked = f32[] {1}\nreturn unchecked\n";
    Error error;
    const Graph *graph = graph_parse(TEXT, strlen(TEXT), "case", NULL, arena, &error);
    Gaps gaps = {2, (const char *[]){"a \"b\" # c\nreturn", "\u201d"}};
    GraphFile file = {graph, in_folder("a.graph"), .gaps = gaps};
    assert_true(graph_write_files(&file, 1, &error));
    const Graph *read = graph_read_file(file.path, arena, &error);
    assert_non_null(read);
    assert_int_equal(read->gaps.count, 2);
    assert_string_equal(read->gaps.sentences[0], "a 'b' # c?return");
    assert_int_equal(graph_hash(read), graph_hash(graph));
    assert_string_equal(graph_to_text(read, arena), TEXT);
}

static void wrong_files_are_named(void **state) {
    (void)state;
    write_npy("x.npy", PLAIN, VALUES, 24);
    write_npy("short.npy", PLAIN, VALUES, 23);
    write_npy("long.npy", PLAIN, VALUES, 28);
    write_npy("pickle.npy", "{'descr': '|O', 'fortran_order': False, 'shape': (6,), }", VALUES, 24);
    write_npy("head.npy", PLAIN, VALUES, 0);
    assert_int_equal(truncate(in_folder("head.npy"), 20), 0);
    mkfifo(in_folder("pipe.npy"), 0600);

    assert_refused("f32[2, 3]", "absent.npy", "`absent.npy` cannot be found");
    assert_refused("f32[2, 3]", "short.npy", "cut short: it has 23 bytes");
    assert_refused("f32[2, 3]", "head.npy", "cut short inside its header");
    assert_refused("f32[2, 3]", "long.npy", "too long");
    assert_refused("f32[3, 2]", "x.npy", "has shape [2, 3], and the graph declares [3, 2]");
    assert_refused("f32[2, 3] strides(1, 2)", "x.npy", "in memory order, of shape [6]");
    assert_refused("i32[2, 3]", "x.npy", "holds f32, and the graph declares i32");
    assert_refused("f32[6]", "pickle.npy", "NumPy's type 'O'");
    assert_refused("f32[6]", "case.graph", "not a .npy file");
    assert_refused("f32[6]", "pipe.npy", "not a regular file");
}

static void no_path_leaves_the_folder(void **state) {
    (void)state;
    write_npy("../graphs.npy", PLAIN, VALUES, 24);
    assert_int_equal(symlink("../graphs.npy", in_folder("link.npy")), 0);
    assert_int_equal(symlink("..", in_folder("up")), 0);
    const char *names[] = {"../graphs.npy", "link.npy", "up/graphs.npy",
                           arena_format(arena, "%s/graphs.npy", root)};
    for (int i = 0; i < COUNT_OF(names); i++)
        assert_refused("f32[2, 3]", names[i], "leaves the graph's folder");
}

static void text_that_is_no_file_opens_none(void **state) {
    (void)state;
    write_npy("x.npy", PLAIN, VALUES, 24);
    const char *text = "unfuse 1\nx = f32[2, 3] file(\"x.npy\")\nreturn x\n";
    Error error;
    assert_null(graph_parse(text, strlen(text), in_folder("case.graph"), NULL, arena, &error));
    assert_non_null(strstr(error.message, "only a graph that is read from a file"));
}

#define IN_A_FOLDER(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_A_FOLDER(every_bit_survives_and_graphs_share_their_tensors),
        IN_A_FOLDER(a_failed_write_leaves_nothing),
        IN_A_FOLDER(a_transposed_array_reads_in_row_major_order),
        IN_A_FOLDER(big_endian_files_read_as_their_values),
        IN_A_FOLDER(gaps_are_written_and_read_but_are_no_part_of_the_case),
        IN_A_FOLDER(wrong_files_are_named),
        IN_A_FOLDER(no_path_leaves_the_folder),
        IN_A_FOLDER(text_that_is_no_file_opens_none),
    };
    arena = arena_new();
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(arena);
    return failed;
}
