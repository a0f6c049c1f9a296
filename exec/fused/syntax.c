#include "exec/fused/emit.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *register_type(DType dtype) {
    return dtype_is_float(dtype) ? DTYPES[dtype_compute(dtype)].name : "i64";
}

static const char *memory_type(DType dtype) {
    return dtype == DTYPE_BOOL ? "u8" : dtype_is_half(dtype) ? "u16" : DTYPES[dtype].name;
}

const char *emit_constant(Emitter *emitter, DType dtype, const char *expression,
                          const char *comment) {
    const char *name = writer_name(emitter->writer, "v");
    writer_line(emitter->writer, "const %s %s = %s; // %s", register_type(dtype), name, expression,
                comment);
    return name;
}

const char *literal_text(Emitter *emitter, DType dtype, Cell value) {
    if (!dtype_is_float(dtype)) {
        int64_t wrapped = dtype_wrap(dtype, value.i);
        return wrapped == INT64_MIN ? "MIN_I64" : EMIT_TEXT(emitter, "%" PRId64, wrapped);
    }
    double rounded = dtype_round(dtype, value.f);
    if (!isfinite(rounded))
        return EMIT_TEXT(emitter, "%s%s_F32", signbit(rounded) ? "-" : "",
                         isnan(rounded) ? "NAN" : "INF");
    bool is_double = dtype == DTYPE_F64;
    const char *digits = EMIT_TEXT(emitter, "%.*g", is_double ? 17 : 9, rounded);
    return EMIT_TEXT(emitter, "%s%s%s", digits, strpbrk(digits, ".e") ? "" : ".0",
                     is_double ? "" : "f");
}

const char *wrapped_text(Emitter *emitter, DType dtype, const char *expression) {
    if (dtype_is_float(dtype) || dtype == DTYPE_I64)
        return expression;
    if (dtype == DTYPE_BOOL)
        return EMIT_TEXT(emitter, "(%s) != 0", expression);
    return EMIT_TEXT(emitter, "(%s)(%s)", DTYPES[dtype].name, expression);
}

static const char *element_text(Emitter *emitter, Ref stored, DType dtype, const char *position) {
    const Placement *placement = &emitter->plan->steps[stored];
    return EMIT_TEXT(emitter, "%s(%s, %zu)[%s]", placement->once ? "FIRST_BUFFER" : "BUFFER",
                     memory_type(dtype), placement->offset, position);
}

const char *load_text(Emitter *emitter, Ref stored, DType dtype, const char *position) {
    const char *element = element_text(emitter, stored, dtype, position);
    if (dtype_is_half(dtype))
        return EMIT_TEXT(emitter, "unpack_%s(%s)", DTYPES[dtype].name, element);
    return dtype == DTYPE_BOOL ? EMIT_TEXT(emitter, "%s != 0", element) : element;
}

void emit_store(Emitter *emitter, const char *position, const char *value) {
    DType dtype = emitter->steps[emitter->root].dtype;
    if (dtype_is_half(dtype))
        value = EMIT_TEXT(emitter, "pack_%s(%s)", DTYPES[dtype].name, value);
    writer_line(emitter->writer, "%s = %s; // store",
                element_text(emitter, emitter->root, dtype, position), value);
}

const char *multiply_add_text(Emitter *emitter, DType dtype, const char *a, const char *b,
                              const char *c) {
    if (!dtype_is_float(dtype))
        return EMIT_TEXT(emitter, "(i64)((u64)%s * (u64)%s + (u64)%s)", a, b, c);
    if (!plan_has(emitter->plan, REWRITE_FMA))
        return EMIT_TEXT(emitter, "%s * %s + %s", a, b, c);
    return EMIT_TEXT(emitter, "%s(%s, %s, %s)", dtype == DTYPE_F64 ? "fma" : "fmaf", a, b, c);
}

static bool has_fast_form(const char *function) {
    static const char *const NAMES[] = {"exp", "log", "log2", "log10", "pow", "sin", "cos", "tan"};
    for (int i = 0; i < COUNT_OF(NAMES); i++)
        if (strcmp(function, NAMES[i]) == 0)
            return true;
    return false;
}

typedef struct {
    DType dtype;
    const char *a, *b;
    bool fast;
} Bindings;

// Kernels have no <tgmath.h>, so each function is named for its type here.
static void write_word(FILE *file, const char *word, bool is_called, const Bindings *bindings) {
    if (strcmp(word, "a") == 0)
        fputs(bindings->a, file);
    else if (strcmp(word, "b") == 0)
        fputs(bindings->b, file);
    else if (strcmp(word, "bits") == 0)
        fprintf(file, "%d", 8 * DTYPES[bindings->dtype].size);
    else if (strcmp(word, "K") == 0 || strcmp(word, "I") == 0)
        fprintf(file, "(%s)", register_type(bindings->dtype));
    else if (strcmp(word, "U") == 0)
        fputs("(u64)", file);
    else if (is_called && dtype_compute(bindings->dtype) == DTYPE_F32)
        fprintf(file, "%s%sf", bindings->fast && has_fast_form(word) ? "fast_" : "", word);
    else
        fputs(word, file);
}

static const char *substitute(Emitter *emitter, const char *source, const Bindings *bindings) {
    ArenaStream *text = arena_stream_open(emitter->writer->arena);
    while (*source) {
        int length = 0;
        while (isalnum((unsigned char)source[length]) || source[length] == '_' ||
               source[length] == '.')
            length++;
        if (length == 0)
            fputc(*source++, text->file);
        else
            write_word(text->file, EMIT_TEXT(emitter, "%.*s", length, source),
                       source[length] == '(', bindings);
        source += length;
    }
    return arena_stream_close(text);
}

const char *formula_text(Emitter *emitter, const Formula *formula, DType dtype, const char *a,
                         const char *b) {
    Bindings bindings = {dtype, a, b};
    if (!dtype_is_float(dtype)) {
        const char *text = substitute(emitter, formula->integer_source, &bindings);
        return formula->predicate ? text : wrapped_text(emitter, dtype, text);
    }
    if (dtype != DTYPE_F32 || !plan_has(emitter->plan, REWRITE_FAST_MATH))
        return substitute(emitter, formula->source, &bindings);
    bindings = (Bindings){dtype, EMIT_TEXT(emitter, "flush(%s)", a),
                          b ? EMIT_TEXT(emitter, "flush(%s)", b) : NULL, true};
    const char *source = strcmp(formula->name, "div") == 0
                             ? EMIT_TEXT(emitter, "fast_div(%s, %s)", bindings.a, bindings.b)
                             : substitute(emitter, formula->source, &bindings);
    return formula->predicate ? source : EMIT_TEXT(emitter, "flush(%s)", source);
}
