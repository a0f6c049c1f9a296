#include "ir/text/npy.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof MAGIC - 1, MAX_HEADER_SIZE = 4096, ALIGNMENT = 64 };

// NumPy's kind and size for each dtype.
static const char *const TYPE_CODES[DTYPE_COUNT] = {
    [DTYPE_BOOL] = "b1", [DTYPE_U8] = "u1",  [DTYPE_I8] = "i1",  [DTYPE_I16] = "i2",
    [DTYPE_I32] = "i4",  [DTYPE_I64] = "i8", [DTYPE_F16] = "f2", [DTYPE_BF16] = "u2",
    [DTYPE_F32] = "f4",  [DTYPE_F64] = "f8",
};

typedef struct {
    char byte_order, code[16];
    bool column_major;
    Shape shape;
} Header;

static Shape stored_shape(const Input *input) {
    const Layout *layout = &input->layout;
    return layout_is_plain(layout) ? layout->shape : SHAPE(layout_extent(layout));
}

// What follows `'key':` in the header's dictionary, or "".
static const char *value_of(const char *text, const char *key) {
    const char *at = strstr(text, key);
    at = at ? strchr(at, ':') : NULL;
    return at ? at + 1 + strspn(at + 1, " ") : "";
}

static bool parse_shape(const char *text, Shape *shape) {
    if (*text != '(')
        return false;
    for (text++; *(text += strspn(text, ", ")) != ')';) {
        char *end = NULL;
        int64_t size = strtoll(text, &end, 10);
        if (end == text || size < 0 || shape->rank == SHAPE_CAPACITY)
            return false;
        shape->dims[shape->rank++] = size;
        text = end;
    }
    return true;
}

static bool read_header(FILE *file, Header *header, Error *error) {
    uint8_t start[MAGIC_SIZE + 2] = {0};
    size_t length = fread(start, 1, sizeof start, file);
    int version = start[MAGIC_SIZE];
    if (memcmp(start, MAGIC, length < MAGIC_SIZE ? length : MAGIC_SIZE) != 0 || version > 3)
        return error_set(error, "is not a .npy file; write it with numpy.save");
    uint32_t size = 0;
    char text[MAX_HEADER_SIZE + 1] = "";
    if (!fread(&size, version == 1 ? 2 : 4, 1, file) ||
        (size <= MAX_HEADER_SIZE && fread(text, 1, size, file) < size))
        return error_set(error, "is cut short inside its header; copy or import it again");
    header->column_major = *value_of(text, "fortran_order") == 'T';
    if (sscanf(value_of(text, "descr"), "%*1['\"]%c%15[a-zA-Z0-9]", &header->byte_order,
               header->code) != 2 ||
        !parse_shape(value_of(text, "shape"), &header->shape))
        return error_set(error, "holds no plain array of numbers; write one with numpy.save");
    return true;
}

static bool check_dtype(const Header *header, DType dtype, Error *error) {
    // The bits of bf16 also come as int16 from torch, and as raw bytes from ml_dtypes.
    bool are_bits = strcmp(header->code, "i2") == 0 || strcmp(header->code, "V2") == 0;
    if (strcmp(header->code, TYPE_CODES[dtype]) == 0 || (dtype == DTYPE_BF16 && are_bits))
        return true;
    for (DType held = 0; held < DTYPE_COUNT; held++)
        if (strcmp(header->code, TYPE_CODES[held]) == 0)
            return error_set(error, "holds %s, and the graph declares %s; make them agree",
                             DTYPES[held].name, DTYPES[dtype].name);
    return error_set(error, "holds NumPy's type '%s', and the graph declares %s; make them agree",
                     header->code, DTYPES[dtype].name);
}

static bool check_shape(const Header *header, const Input *input, Error *error) {
    Shape wanted = stored_shape(input);
    if (shape_equal(&header->shape, &wanted))
        return true;
    return error_set(error,
                     layout_is_plain(&input->layout)
                         ? "has shape %s, and the graph declares %s; make them agree"
                         : "has shape %s, and a tensor with this layout needs its whole buffer "
                           "in memory order, of shape %s",
                     shape_text(&header->shape).text, shape_text(&wanted).text);
}

static bool check_length(FILE *file, size_t size, Error *error) {
    struct stat status = {0};
    fstat(fileno(file), &status);
    int64_t held = status.st_size - ftello(file);
    return held == (int64_t)size ||
           error_set(error,
                     "is %s: it has %" PRId64 " bytes of values, and its shape needs %zu; copy or "
                     "import it again",
                     held < (int64_t)size ? "cut short" : "too long", held, size);
}

// numpy.save writes a transposed array as it lies in memory.
static void make_row_major(const Shape *shape, DType dtype, char *data) {
    Layout columns = {*shape};
    int64_t count = 1;
    for (int d = 0; d < shape->rank; d++) {
        columns.strides[d] = count;
        count *= shape->dims[d];
    }
    Arena *scratch = arena_new();
    const char *stored = arena_copy(scratch, data, dtype_bytes(dtype, count));
    int32_t *positions = ARENA_ARRAY(scratch, int32_t, count);
    layout_positions(&columns, positions);
    for (int64_t i = 0; i < count; i++)
        memcpy(data + dtype_bytes(dtype, i), stored + dtype_bytes(dtype, positions[i]),
               dtype_bytes(dtype, 1));
    arena_free(scratch);
}

static void reverse_bytes(char *data, size_t size, size_t width) {
    for (char *element = data; element < data + size; element += width) {
        for (char *low = element, *high = element + width - 1; low < high; low++, high--) {
            char byte = *low;
            *low = *high;
            *high = byte;
        }
    }
}

bool npy_read(FILE *file, const Input *input, void *data, Error *error) {
    Header header = {0};
    size_t size = input_buffer_size(input);
    if (!read_header(file, &header, error) || !check_dtype(&header, input->dtype, error) ||
        !check_shape(&header, input, error) || !check_length(file, size, error))
        return false;
    if (!data)
        return true;
    if (fread(data, 1, size, file) < size)
        return error_set(error, "cannot be read: %s", strerror(ferror(file) ? errno : EIO));
    if (header.byte_order == '>')
        reverse_bytes(data, size, dtype_bytes(input->dtype, 1));
    if (header.column_major)
        make_row_major(&header.shape, input->dtype, data);
    for (size_t i = 0; input->dtype == DTYPE_BOOL && i < size; i++)
        ((uint8_t *)data)[i] = ((uint8_t *)data)[i] != 0;
    return true;
}

void npy_write(FILE *file, const Input *input) {
    Shape shape = stored_shape(input);
    ShapeText sizes = shape_text(&shape);
    char text[sizeof sizes + ALIGNMENT];
    int length =
        snprintf(text, sizeof text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (%.*s%s)}",
                 DTYPES[input->dtype].size == 1 ? '|' : '<', TYPE_CODES[input->dtype],
                 (int)strlen(sizes.text) - 2, sizes.text + 1, shape.rank == 1 ? "," : "");
    // The version and the size take two bytes each, and a newline ends the padding.
    int lead = MAGIC_SIZE + 4;
    int size = (lead + length + ALIGNMENT) / ALIGNMENT * ALIGNMENT - lead;
    fprintf(file, "%s%c%c%c%c%-*s\n", MAGIC, 1, 0, size % 256, size / 256, size - 1, text);
    fwrite(input->data, 1, input_buffer_size(input), file);
}
