// What every kernel may use. The same text builds as CUDA and as plain C, and adds up in the same
// order on both. It includes no header: NVRTC has none, and parsing one costs more than a kernel.

typedef float f32;
typedef double f64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;

// Each input set has a frame of memory, which holds its buffers. A value that is the same for all
// sets is in the first frame only. On the host, one call runs one set, and loops stand in for the
// threads: they run what lies between two barriers one after another.
#define FIRST_BUFFER(type, offset) ((type *)(frames + (offset)))
#ifdef __CUDACC__
#define KERNEL(name) extern "C" __global__ void name(char *frames, u64 frame_size)
#define BUFFER(type, offset) ((type *)(frames + blockIdx.y * frame_size + (offset)))
#define EACH(i, n)                                                                                 \
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += gridDim.x * blockDim.x)
#define EACH_BLOCK(i, n) for (int i = blockIdx.x; i < (n); i += gridDim.x)
#define EACH_THREAD(t, n) for (int t = threadIdx.x; t < (n); t += blockDim.x)
#define SHARED __shared__
#define BARRIER __syncthreads()
#define HELPER static __device__ inline
#else
#define KERNEL(name) void name(char *frames, char *frame)
#define BUFFER(type, offset) ((type *)(frame + (offset)))
#define EACH(i, n) for (int i = 0; i < (n); i++)
#define EACH_BLOCK EACH
#define EACH_THREAD EACH
#define SHARED
#define BARRIER (void)0
#define HELPER static __attribute__((const, noinline, unused))

// Calls go to the C library, as those of the eager executor do, except for exact functions.
#define LIBM_1(name)                                                                               \
    __attribute__((const)) f32 name##f(f32);                                                       \
    __attribute__((const)) f64 name(f64);
#define LIBM_2(name, type32, type64)                                                               \
    __attribute__((const)) f32 name##f(f32, type32);                                               \
    __attribute__((const)) f64 name(f64, type64);
LIBM_1(acos) LIBM_1(acosh) LIBM_1(asin) LIBM_1(asinh) LIBM_1(atan) LIBM_1(atanh) LIBM_1(cbrt)
LIBM_1(cos) LIBM_1(cosh) LIBM_1(erf) LIBM_1(erfc) LIBM_1(exp) LIBM_1(exp2) LIBM_1(expm1)
LIBM_1(lgamma) LIBM_1(log) LIBM_1(log10) LIBM_1(log1p) LIBM_1(log2) LIBM_1(logb) LIBM_1(round)
LIBM_1(sin) LIBM_1(sinh) LIBM_1(tan) LIBM_1(tanh) LIBM_1(tgamma)
LIBM_2(atan2, f32, f64) LIBM_2(fmod, f32, f64) LIBM_2(hypot, f32, f64) LIBM_2(ldexp, int, int)
LIBM_2(nextafter, f32, f64) LIBM_2(pow, f32, f64) LIBM_2(remainder, f32, f64)
int ilogbf(f32);
int ilogb(f64);
#define ceil __builtin_ceil
#define ceilf __builtin_ceilf
#define copysign __builtin_copysign
#define copysignf __builtin_copysignf
#define fabs __builtin_fabs
#define fabsf __builtin_fabsf
#define floor __builtin_floor
#define floorf __builtin_floorf
#define fma __builtin_fma
#define fmaf __builtin_fmaf
#define rint __builtin_rint
#define rintf __builtin_rintf
#define sqrt __builtin_sqrt
#define sqrtf __builtin_sqrtf
#define trunc __builtin_trunc
#define truncf __builtin_truncf
#endif

#ifdef __CUDACC__
#define FROM_BITS(bits) __uint_as_float(bits)
#define TO_BITS(value) __float_as_uint(value)
#else
typedef union {
    u32 as_bits;
    f32 as_value;
} Pun;
#define FROM_BITS(bits) ((Pun){.as_bits = (bits)}.as_value)
#define TO_BITS(value) ((Pun){.as_value = (value)}.as_bits)
#endif
#define INF_F32 FROM_BITS(0x7f800000u)
#define NAN_F32 FROM_BITS(0x7fc00000u)
#define MAX_I64 0x7fffffffffffffffLL
#define MIN_I64 (-MAX_I64 - 1)

// 16-bit floats are u16 in memory and f32 in registers. Packing rounds to nearest even.
HELPER f32 unpack_bf16(u16 packed) { return FROM_BITS((u32)packed << 16); }

HELPER u16 pack_bf16(f32 value) {
    const u32 bits = TO_BITS(value);
    if (value != value)
        return (u16)(bits >> 16 | (bits & 0x7f0000u ? 0 : 0x40u));
    return (u16)((bits + 0x7fffu + (bits >> 16 & 1)) >> 16);
}

HELPER f32 unpack_f16(u16 packed) {
    const u32 sign = (packed & 0x8000u) << 16;
    const u32 rest = packed & 0x7fffu;
    if (rest < 0x400u)
        return FROM_BITS(sign | TO_BITS((f32)rest * 5.9604644775390625e-8f));
    return FROM_BITS(sign | ((rest << 13) + (rest < 0x7c00u ? 0x38000000u : 0x70000000u)));
}

HELPER u16 pack_f16(f32 value) {
    const u32 sign = TO_BITS(value) >> 16 & 0x8000u;
    const u32 rest = TO_BITS(value) & 0x7fffffffu;
    if (rest > 0x7f800000u)
        return (u16)(sign | (rest >> 13 & 0x7fffu) | (rest & 0x7fe000u ? 0 : 0x200u));
    if (rest >= 0x477ff000u)
        return (u16)(sign | 0x7c00u);
    // In [0.5, 1), one unit of an f32 is the least f16, so this addition rounds a subnormal.
    if (rest < 0x38800000u)
        return (u16)(sign | (TO_BITS(FROM_BITS(rest) + 0.5f) & 0x7ffu));
    return (u16)(sign | (rest - 0x38000000u + 0xfffu + (rest >> 13 & 1)) >> 13);
}

HELPER i64 to_integer(f64 value) {
    if (value != value)
        return 0;
    if (value >= 9223372036854775808.0)
        return MAX_I64;
    return value <= -9223372036854775808.0 ? MIN_I64 : (i64)value;
}

#define CLAMP_POSITION(p, last) ((p) < 0 ? 0 : (p) > (last) ? (last) : (int)(p))

// The fast-math pass does to f32 what nvcc's --use_fast_math does, but for one graph of a module.
// The host follows the definitions that CUDA gives for these intrinsics.
HELPER f32 flush(f32 value) {
    return TO_BITS(value) & 0x7f800000u ? value : FROM_BITS(TO_BITS(value) & 0x80000000u);
}

#ifdef __CUDACC__
#define fast_div __fdividef
#define fast_expf __expf
#define fast_logf __logf
#define fast_log2f __log2f
#define fast_log10f __log10f
#define fast_powf __powf
#define fast_sinf __sinf
#define fast_cosf __cosf
#define fast_tanf __tanf
#else
#define fast_div(a, b) ((a) * flush(1.0f / (b)))
#define fast_expf(a) exp2f((a) * 1.44269504f)
#define fast_logf(a) (log2f(a) * 0.693147181f)
#define fast_log2f log2f
#define fast_log10f(a) (log2f(a) * 0.301029996f)
#define fast_powf(a, b) exp2f((b) * log2f(a))
#define fast_sinf sinf
#define fast_cosf cosf
#define fast_tanf(a) (sinf(a) * (1.0f / cosf(a)))
#endif
