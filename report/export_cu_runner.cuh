// ---- Running and comparing ----

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    char *host, *device;
    size_t size;
} Frame;

#ifdef __CUDACC__
static void check(cudaError_t status) {
    if (status == cudaSuccess)
        return;
    fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
    exit(2);
}
#define ALLOCATE(frame) check(cudaMalloc((void **)&(frame).device, (frame).size))
#define COPY(to, from, size) check(cudaMemcpy(to, from, size, cudaMemcpyDefault))
#define LAUNCH(kernel, blocks, threads, frame)                                                     \
    kernel<<<blocks, threads>>>((frame).device, (frame).size);                                     \
    check(cudaGetLastError())
#else
#define ALLOCATE(frame) ((frame).device = (frame).host)
#define COPY memmove
#define LAUNCH(kernel, blocks, threads, frame) kernel((frame).device, (frame).device)
#endif

static Frame frame_new(size_t size) {
    Frame frame = {(char *)calloc(size, 1), NULL, size};
    if (!frame.host) {
        fprintf(stderr, "out of memory\n");
        exit(2);
    }
    ALLOCATE(frame);
    return frame;
}

static inline void frame_write(Frame frame, size_t offset, const void *bytes, size_t size) {
    COPY(frame.device + offset, bytes, size);
}

// The copy waits for the kernels, and reports any that faulted.
static const char *frame_finish(Frame frame) {
    COPY(frame.host, frame.device, frame.size);
    return frame.host;
}

typedef enum {
    DTYPE_bool, DTYPE_u8, DTYPE_i8, DTYPE_i16, DTYPE_i32, DTYPE_i64,
    DTYPE_f16, DTYPE_bf16, DTYPE_f32, DTYPE_f64
} DType;

static f64 read_f16(u16 bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    f64 magnitude = (exponent ? (f64)(1024 + fraction) * (1u << (exponent - 1)) : fraction) / 0x1000000;
    if (exponent == 31)
        magnitude = atof(fraction ? "nan" : "inf");
    return bits >> 15 ? -magnitude : magnitude;
}

static f64 read_float(DType dtype, const void *elements, long i) {
    if (dtype == DTYPE_f16)
        return read_f16(((const u16 *)elements)[i]);
    if (dtype != DTYPE_bf16)
        return dtype == DTYPE_f32 ? ((const f32 *)elements)[i] : ((const f64 *)elements)[i];
    const u32 bits = (u32)((const u16 *)elements)[i] << 16;
    f32 value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static i64 read_integer(DType dtype, const void *elements, long i) {
    switch (dtype) {
    case DTYPE_i8: return ((const i8 *)elements)[i];
    case DTYPE_i16: return ((const i16 *)elements)[i];
    case DTYPE_i32: return ((const i32 *)elements)[i];
    case DTYPE_i64: return ((const i64 *)elements)[i];
    default: return ((const u8 *)elements)[i];
    }
}

// With enough digits that two values have the same text only if they are the same, or both NaN.
static void describe(char text[32], DType dtype, const void *elements, long i) {
    if (dtype < DTYPE_f16) {
        snprintf(text, 32, "%lld", read_integer(dtype, elements, i));
        return;
    }
    const f64 value = read_float(dtype, elements, i);
    if (value != value)
        snprintf(text, 32, "nan");
    else
        snprintf(text, 32, "%.*g", dtype == DTYPE_f64 ? 17 : 9, value);
}

static long compare(const char *name, DType dtype, long count, const void *plain, const void *fused) {
    long differences = 0;
    for (long i = 0; i < count; i++) {
        char left[32], right[32];
        describe(left, dtype, plain, i);
        describe(right, dtype, fused, i);
        if (strcmp(left, right) != 0 && differences++ < 20)
            printf("%s[%ld]: op by op %s, fused %s\n", name, i, left, right);
    }
    printf("%s: %ld of %ld elements differ\n", name, differences, count);
    return differences;
}
