// Builds exported files with the commands that their own headers give.
#include "tests/unit/native_support.h"

#include "report/export_cu.h"

#include <sys/wait.h>

static Arena *arena;
static char folder[] = "/tmp/unfuse-test-XXXXXX";

static const char DIVERGING[] = "x = f16[3] {60000, 1, -0.0}\nb = bf16[2] {1.5, nan}\n"
                                "s = add(x, x)\ny = sub(s, x)\nn = neg(b)\nreturn y, n\n";

static const char *export(const Graph *graph, const char *title) {
    Error error;
    FILE *file = fopen(arena_format(arena, "%s/repro.cu", folder), "w+");
    ASSERT_OK(export_cu(graph, title, file, &error), error);
    size_t size = (size_t)ftell(file);
    char *text = arena_alloc(arena, size + 1);
    rewind(file);
    assert_int_equal(fread(text, 1, size, file), size);
    fclose(file);
    return text;
}

static const char *header_command(const char *text, const char *program) {
    const char *line = strstr(text, arena_format(arena, "//   %s ", program));
    assert_non_null(line);
    return arena_format(arena, "%.*s", (int)strcspn(line + 2, "\n"), line + 2);
}

static int shell(const char *command, char **output) {
    enum { CAPACITY = 1 << 16 };
    FILE *pipe = popen(arena_format(arena, "cd %s && { %s; } 2>&1", folder, command), "r");
    *output = arena_alloc(arena, CAPACITY);
    assert_true(fread(*output, 1, CAPACITY - 1, pipe) < CAPACITY - 1);
    int status = pclose(pipe);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void test_it_shows_the_difference(void **state) {
    (void)state;
    const char *text = export(parse(DIVERGING, arena), "a title\n#error injected \\");
    char *output = NULL;
    int status = shell(header_command(text, "cc"), &output);
    assert_string_equal(output, "y[0]: op by op inf, fused 60000\n"
                                "y: 1 of 3 elements differ\n"
                                "n: 0 of 2 elements differ\n");
    assert_int_equal(status, 1);
}

static void test_it_agrees_without_the_pass(void **state) {
    (void)state;
    const Graph *graph = graph_with_setting(parse(DIVERGING, arena), "native.wide", "off", arena);
    char *output = NULL;
    assert_int_equal(shell(header_command(export(graph, ""), "cc"), &output), 0);
}

static void test_generated_graphs_build_and_agree(void **state) {
    (void)state;
    Random random = seeded(7);
    const Graph **graphs = generate(4, REWRITE_BIT(REWRITE_FUSION), &random, arena);
    for (int i = 0; i < 4; i++) {
        char *output = NULL;
        if (shell(header_command(export(graphs[i], ""), "cc"), &output) != 0)
            fail_msg("%s", output);
    }
}

static void test_nvcc_builds_it(void **state) {
    (void)state;
    char *output = NULL;
    if (shell("command -v nvcc", &output) != 0 && !getenv("UNFUSE_REQUIRE_GPU")) {
        print_message("skipped: nvcc is not on the PATH\n");
        skip();
    }
    const char *command = header_command(export(parse(DIVERGING, arena), ""), "nvcc");
    int status = shell(command, &output);
    bool shows = status == 1 && strstr(output, "y[0]: op by op inf, fused 60000\n");
    bool lacks_gpu = status == 2 && strstr(output, "CUDA error: ") && !getenv("UNFUSE_REQUIRE_GPU");
    if (!shows && !lacks_gpu)
        fail_msg("status %d: %s", status, output);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_it_shows_the_difference),
        cmocka_unit_test(test_it_agrees_without_the_pass),
        cmocka_unit_test(test_generated_graphs_build_and_agree),
        cmocka_unit_test(test_nvcc_builds_it),
    };
    if (!mkdtemp(folder))
        return 1;
    arena = arena_new();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    remove(arena_format(arena, "%s/repro.cu", folder));
    remove(arena_format(arena, "%s/repro", folder));
    remove(folder);
    arena_free(arena);
    return failures;
}
