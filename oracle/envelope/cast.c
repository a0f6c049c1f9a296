// The envelopes of casts and bit casts.
#include "oracle/envelope/map.h"

bool cast_is_exact(DType from, DType to) {
    if (dtype_is_float(from) || dtype_is_float(to)) {
        return dtype_is_float(from) && dtype_is_float(to) &&
               (from == to || DTYPES[from].size < DTYPES[to].size);
    }
    return DTYPES[to].min <= DTYPES[from].min && DTYPES[from].max <= DTYPES[to].max;
}

// PyTorch goes to 16 bits by way of f32, so a value may be rounded twice.
static inline Envelope narrow(DType from, DType to, Envelope x) {
    if (dtype_is_half(to) && from != DTYPE_F32)
        envelope_add_rounded(DTYPE_F32, &x);
    envelope_add_rounded(to, &x);
    return x;
}

static Envelope integer_to_float(DType to, const Envelope *x) {
    Envelope result = envelope_of_flags(x->min <= 0 && x->max >= 0 ? MAY_PLUS_ZERO : 0);
    if (x->min != 0 || x->max != 0) {
        result.low = x->min == 0 ? 1 : (double)x->min;
        result.high = x->max == 0 ? -1 : (double)x->max;
        // Going by way of a double may round a large integer to the other side of a tie.
        if (to != DTYPE_F64 && greater(-result.low, result.high) >= 0x1p53) {
            envelope_add(&result, (double)(float)x->min);
            envelope_add(&result, (double)(float)x->max);
        }
    }
    unsigned zeros = result.flags;
    result = narrow(DTYPE_F64, to, result);
    result.flags = (result.flags & MAY_INF) | zeros;
    return result;
}

static Envelope float_to_integer(DType to, const Envelope *x) {
    if (to == DTYPE_BOOL) {
        return envelope_integers(!(x->flags & MAY_ZERO),
                                 envelope_has_interval(x) || x->flags & MAY_NONFINITE);
    }
    double low = trunc(envelope_finite_low(x));
    double high = trunc(envelope_finite_high(x));
    // C leaves the result open, and so does PyTorch.
    if (x->flags & MAY_NONFINITE || low < (double)DTYPES[to].min ||
        high >= (double)DTYPES[to].max + 1)
        return envelope_anything(to);
    return envelope_integers((int64_t)low, (int64_t)high);
}

static Envelope integer_to_integer(DType to, const Envelope *x) {
    if (to == DTYPE_BOOL)
        return envelope_integers(x->min > 0 || x->max < 0, x->min != 0 || x->max != 0);
    int64_t min = dtype_wrap(to, x->min);
    int64_t max = dtype_wrap(to, x->max);
    bool is_unbroken =
        min <= max && (uint64_t)max - (uint64_t)min == (uint64_t)x->max - (uint64_t)x->min;
    return is_unbroken ? envelope_integers(min, max) : envelope_anything(to);
}

void cast_envelopes(DType from, DType to, const Envelope *x, int64_t count, Envelope *result) {
    bool rounds_once =
        dtype_is_float(from) && (to == DTYPE_F32 || (from == DTYPE_F32 && dtype_is_half(to)));
    if (rounds_once)
        vector_add_rounded(to, x, count, result);
    for (int64_t i = 0; i < count; i++) {
        if (rounds_once && result[i].flags != UNDECIDED)
            continue;
        if (dtype_is_float(from)) {
            result[i] = dtype_is_float(to) ? narrow(from, to, x[i]) : float_to_integer(to, &x[i]);
        } else {
            result[i] =
                dtype_is_float(to) ? integer_to_float(to, &x[i]) : integer_to_integer(to, &x[i]);
        }
    }
}

// Gives false unless the element's bits are known. Those of a NaN never are.
static bool store_bits(DType dtype, const Envelope *x, void *bytes, int64_t index) {
    Envelope stored = envelope_stored(dtype, x);
    dtype_store(dtype, bytes, index, envelope_member(dtype, &stored));
    return envelope_is_single(dtype, &stored) && !(stored.flags & MAY_NAN);
}

void bitcast_envelopes(DType from, DType to, const Envelope *x, int64_t count, Envelope *result) {
    // Each group is one element of the larger dtype.
    int group_bytes = DTYPES[from].size > DTYPES[to].size ? DTYPES[from].size : DTYPES[to].size;
    int read = group_bytes / DTYPES[from].size;
    int written = group_bytes / DTYPES[to].size;
    for (int64_t group = 0; group < count / written; group++) {
        _Alignas(Cell) unsigned char bytes[sizeof(Cell)];
        bool known = true;
        for (int i = 0; i < read; i++)
            known &= store_bits(from, &x[group * read + i], bytes, i);
        for (int i = 0; i < written; i++) {
            result[group * written + i] =
                known ? envelope_of(to, dtype_load(to, bytes, i)) : envelope_anything(to);
        }
    }
}
