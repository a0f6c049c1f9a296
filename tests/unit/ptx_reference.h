// What single instructions give by the PTX ISA, in MPFR and in GMP's exact integers. It shares
// nothing with the emulator, not even the reading of an instruction's name.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <gmp.h>
#include <mpfr.h>

// One of the types of an instruction's name.
typedef struct {
    char kind; // b, u, s or f; p for a predicate
    int bits;
    int precision, exponent_bits, padding; // of a float; tf32 has low bits that it does not use
    bool is_pair;
} Format;

typedef struct {
    const char *name; // "add.rn.f32"
    Format result, sources[4];
    int source_count;
} Form;

static inline Format format_named(const char *name) {
    bool is_pair = strstr(name, "x2");
    if (strncmp(name, "bf16", 4) == 0)
        return (Format){'f', is_pair ? 32 : 16, 8, 8, 0, is_pair};
    if (strcmp(name, "tf32") == 0)
        return (Format){'f', 32, 11, 8, 13};
    int bits = (int)strtol(name + 1, NULL, 10);
    if (name[0] != 'f')
        return (Format){name[0], name[0] == 'p' ? 1 : bits};
    return bits == 16   ? (Format){'f', is_pair ? 32 : 16, 11, 5, 0, is_pair}
           : bits == 32 ? (Format){'f', 32, 24, 8}
                        : (Format){'f', 64, 53, 11};
}

static inline uint64_t ones(int count) {
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

static inline bool is_op(const Form *form, const char *op) {
    return strncmp(form->name, op, strlen(op)) == 0 && form->name[strlen(op)] == '.';
}

static inline bool has(const Form *form, const char *modifier) {
    size_t length = strlen(modifier);
    for (const char *dot = form->name; (dot = strchr(dot, '.')); dot++)
        if (strncmp(dot + 1, modifier, length) == 0 && dot[1 + length] == '.')
            return true;
    return false;
}

static inline bool holds(const Form *form, int order, bool is_unordered) {
    static const char *const NAMES[] = {"eq",  "ne",  "lt",  "le",  "gt",  "ge",
                                        "equ", "neu", "ltu", "leu", "gtu", "geu"};
    const bool answers[] = {order == 0, order != 0,  (order < 0),
                            order <= 0, (order > 0), order >= 0};
    for (int i = 0; i < 12; i++)
        if (has(form, NAMES[i]))
            return is_unordered ? i >= 6 : answers[i % 6];
    return has(form, "nan") == is_unordered;
}

// Integers.

static inline void load_integer(mpz_t value, Format format, uint64_t bits) {
    bits &= ones(format.bits);
    bool is_negative = format.kind == 's' && bits >> (format.bits - 1);
    mpz_set_ui(value, is_negative ? ~bits & ones(format.bits) : bits);
    if (is_negative)
        mpz_com(value, value);
}

static inline uint64_t store_integer(mpz_t value, Format format, bool saturates) {
    mpz_t limit;
    mpz_init(limit);
    load_integer(limit, format, ones(format.bits - (format.kind == 's')));
    if (saturates && mpz_cmp(value, limit) > 0)
        mpz_set(value, limit);
    load_integer(limit, format, format.kind == 's' ? ~ones(format.bits - 1) : 0);
    if (saturates && mpz_cmp(value, limit) < 0)
        mpz_set(value, limit);
    mpz_fdiv_r_2exp(limit, value, (mp_bitcnt_t)format.bits);
    uint64_t bits = mpz_get_ui(limit);
    mpz_clear(limit);
    return bits;
}

static inline bool bit_of(uint64_t value, int64_t index) {
    return index >= 0 && index < 64 && (value >> index & 1);
}

// Bit `i` of the result of an instruction that moves bits about.
static inline bool moved_bit(const Form *form, const uint64_t *x, int i) {
    int top = form->sources[0].bits - 1;
    bool is_signed = form->sources[0].kind == 's';
    int64_t b = (int64_t)x[1], c = (int64_t)x[2];
    if (is_op(form, "shl"))
        return bit_of(x[0], i - b);
    if (is_op(form, "shr"))
        return i + b <= top ? bit_of(x[0], i + b) : is_signed && bit_of(x[0], top);
    if (is_op(form, "shf")) {
        int64_t count = has(form, "clamp") ? (c < 32 ? c : 32) : c % 32;
        return bit_of(x[1] << 32 | x[0], has(form, "l") ? 32 + i - count : i + count);
    }
    if (is_op(form, "prmt")) {
        int nibble = (int)(x[2] >> i / 8 * 4 & 15);
        return bit_of(x[1] << 32 | x[0], nibble % 8 * 8 + (nibble & 8 ? 7 : i % 8));
    }
    if (is_op(form, "bfe")) {
        int64_t start = b & 255, length = c & 255,
                last = start + length - 1 < top ? start + length - 1 : top;
        return i < length && start + i <= top ? bit_of(x[0], start + i)
                                              : is_signed && length && bit_of(x[0], last);
    }
    if (is_op(form, "bfi"))
        return i >= (c & 255) && i < (c & 255) + (int64_t)(x[3] & 255) ? bit_of(x[0], i - (c & 255))
                                                                       : bit_of(x[1], i);
    if (is_op(form, "szext") || is_op(form, "bmsk")) {
        int64_t length = has(form, "clamp") ? (b < 32 ? b : 32) : b % 32;
        int64_t start = has(form, "clamp") ? (int64_t)x[0] : (int64_t)x[0] % 32;
        if (is_op(form, "bmsk"))
            return i >= start && i < start + length;
        return i < length ? bit_of(x[0], i) : is_signed && bit_of(x[0], length - 1);
    }
    bool first = bit_of(x[0], i), second = bit_of(x[1], i);
    return is_op(form, "brev")   ? bit_of(x[0], top - i)
           : is_op(form, "and")  ? first && second
           : is_op(form, "or")   ? first || second
           : is_op(form, "xor")  ? first != second
           : is_op(form, "not")  ? !first
           : is_op(form, "selp") ? (c ? first : second)
                                 : first;
}

static inline bool count_bits(const Form *form, uint64_t value, mpz_t result) {
    int width = form->sources[0].bits, highest = -1, count = 0;
    bool sought = !(form->sources[0].kind == 's' && bit_of(value, width - 1));
    for (int i = 0; i < width; i++) {
        highest = bit_of(value, i) == sought ? i : highest;
        count += bit_of(value, i);
    }
    bool wants_shift = is_op(form, "clz") || (has(form, "shiftamt") && highest >= 0);
    mpz_set_si(result, is_op(form, "popc") ? count : wants_shift ? width - 1 - highest : highest);
    return is_op(form, "popc") || is_op(form, "clz") || is_op(form, "bfind");
}

static inline void add_byte_products(const Form *form, const uint64_t *x, mpz_t sum) {
    mpz_t a, b;
    mpz_inits(a, b, NULL);
    mpz_set_ui(sum, x[2]);
    for (int shift = 0; shift < 32; shift += 8) {
        load_integer(a, (Format){form->sources[0].kind, 8}, x[0] >> shift);
        load_integer(b, (Format){form->sources[1].kind, 8}, x[1] >> shift);
        mpz_addmul(sum, a, b);
    }
    mpz_clears(a, b, NULL);
}

// False where the ISA leaves the result open.
static inline bool integer_reference(const Form *form, const uint64_t *x, uint64_t *expected) {
    mpz_t a, b, c, r;
    mpz_inits(a, b, c, r, NULL);
    load_integer(a, form->sources[0], x[0]);
    load_integer(b, form->sources[1], x[1]);
    load_integer(c, form->sources[2], x[2]);
    bool divides = is_op(form, "div") || is_op(form, "rem"), is_fixed = !divides || mpz_sgn(b);
    if (is_op(form, "mul") || is_op(form, "mad")) {
        mpz_mul(r, a, b);
        mpz_fdiv_q_2exp(r, r, has(form, "hi") ? (mp_bitcnt_t)form->result.bits : 0);
        mpz_add(r, r, c);
    } else if (is_op(form, "add") || is_op(form, "sub")) {
        (is_op(form, "add") ? mpz_add : mpz_sub)(r, a, b);
    } else if (divides) {
        if (is_fixed)
            (is_op(form, "div") ? mpz_tdiv_q : mpz_tdiv_r)(r, a, b);
    } else if (is_op(form, "min") || is_op(form, "max")) {
        mpz_set(r, (mpz_cmp(a, b) < 0) == is_op(form, "min") ? a : b);
    } else if (is_op(form, "abs") || is_op(form, "neg") || is_op(form, "cvt")) {
        (is_op(form, "abs") ? mpz_abs : is_op(form, "neg") ? mpz_neg : mpz_set)(r, a);
    } else if (is_op(form, "setp") || is_op(form, "cnot")) {
        mpz_set_ui(r, is_op(form, "cnot") ? !mpz_sgn(a) : holds(form, mpz_cmp(a, b), false));
    } else if (is_op(form, "dp4a")) {
        add_byte_products(form, x, r);
    } else if (!count_bits(form, x[0], r)) {
        mpz_set_ui(r, 0);
        for (int i = 0; i < form->result.bits; i++)
            if (moved_bit(form, x, i))
                mpz_setbit(r, (mp_bitcnt_t)i);
    }
    *expected = store_integer(r, form->result, has(form, "sat"));
    mpz_clears(a, b, c, r, NULL);
    return is_fixed;
}

// Floats.

enum { EXACT_PRECISION = 4400 }; // holds any sum of a product of doubles and a double

static inline long bias_of(Format format) { return (1L << (format.exponent_bits - 1)) - 1; }

static inline void load_float(mpfr_t value, Format format, uint64_t bits) {
    bits >>= format.padding;
    int fraction_bits = format.precision - 1;
    uint64_t fraction = bits & ones(fraction_bits);
    long exponent = (long)(bits >> fraction_bits & ones(format.exponent_bits));
    if (exponent != (long)ones(format.exponent_bits))
        mpfr_set_ui_2exp(value, fraction | (uint64_t)(exponent != 0) << fraction_bits,
                         (exponent ? exponent : 1) - bias_of(format) - fraction_bits, MPFR_RNDN);
    else if (fraction)
        mpfr_set_nan(value);
    else
        mpfr_set_inf(value, 1);
    mpfr_setsign(value, value, bit_of(bits, fraction_bits + format.exponent_bits), MPFR_RNDN);
}

static inline bool is_subnormal(mpfr_t value, Format format) {
    return mpfr_regular_p(value) && mpfr_get_exp(value) <= 1 - bias_of(format);
}

static inline void flush_if_asked(const Form *form, mpfr_t value, Format format) {
    if (has(form, "ftz") && (format.bits == 32 || !is_op(form, "cvt")) &&
        is_subnormal(value, format))
        mpfr_set_zero(value, mpfr_signbit(value) ? -1 : 1);
}

static inline mpfr_rnd_t rounding_of(const Form *form) {
    return has(form, "rz") || has(form, "rzi")   ? MPFR_RNDZ
           : has(form, "rm") || has(form, "rmi") ? MPFR_RNDD
           : has(form, "rp") || has(form, "rpi") ? MPFR_RNDU
                                                 : MPFR_RNDN;
}

static inline void round_float(const Form *form, mpfr_t value, Format format) {
    mpfr_rnd_t rounding = rounding_of(form);
    if (has(form, "rna") &&
        mpfr_regular_p(value)) // just past a tie, so that it goes away from zero
        (mpfr_sgn(value) > 0 ? mpfr_nextabove : mpfr_nextbelow)(value);
    mpfr_t narrow;
    mpfr_init2(narrow, format.precision);
    int inexact = mpfr_set(narrow, value, rounding);
    mpfr_exp_t least = mpfr_get_emin(), most = mpfr_get_emax();
    mpfr_set_emin(3 - bias_of(format) - format.precision);
    mpfr_set_emax(bias_of(format) + 1);
    mpfr_subnormalize(narrow, mpfr_check_range(narrow, inexact, rounding), rounding);
    if (has(form, "satfinite") && mpfr_inf_p(narrow))
        (mpfr_sgn(narrow) > 0 ? mpfr_nextbelow : mpfr_nextabove)(narrow);
    mpfr_set_emin(least);
    mpfr_set_emax(most);
    mpfr_set(value, narrow, MPFR_RNDN);
    mpfr_clear(narrow);
    flush_if_asked(form, value, format);
    bool clamps = has(form, "sat") || (has(form, "relu") && !mpfr_nan_p(value));
    if (clamps && (mpfr_nan_p(value) || mpfr_signbit(value)))
        mpfr_set_zero(value, 1);
    if (has(form, "sat") && mpfr_cmp_ui(value, 1) > 0)
        mpfr_set_ui(value, 1, MPFR_RNDN);
}

// Sets `r` to the exact result, or to one of so many bits that rounding it again does no harm.
static inline void calculate_float(const Form *form, mpfr_t r, mpfr_t a, mpfr_t b, mpfr_t c) {
    static const struct {
        const char *name;
        int (*one)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
        int (*two)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);
    } OPS[] = {
        {"abs", mpfr_abs},       {"neg", mpfr_neg},       {"sqrt", mpfr_sqrt},
        {"sin", mpfr_sin},       {"cos", mpfr_cos},       {"lg2", mpfr_log2},
        {"ex2", mpfr_exp2},      {"tanh", mpfr_tanh},     {"add", NULL, mpfr_add},
        {"sub", NULL, mpfr_sub}, {"mul", NULL, mpfr_mul}, {"div", NULL, mpfr_div},
        {"min", NULL, mpfr_min}, {"max", NULL, mpfr_max},
    };
    mpfr_rnd_t rounding = rounding_of(form);
    mpfr_set(r, a, rounding);
    for (size_t i = 0; i < sizeof OPS / sizeof *OPS; i++)
        if (is_op(form, OPS[i].name))
            (void)(OPS[i].one ? OPS[i].one(r, a, rounding) : OPS[i].two(r, a, b, rounding));
    if (is_op(form, "fma"))
        mpfr_fma(r, a, b, c, rounding);
    if (is_op(form, "copysign"))
        mpfr_copysign(r, b, a, rounding);
    if (is_op(form, "rsqrt"))
        mpfr_sqrt(r, a, rounding);
    if (is_op(form, "rsqrt") || is_op(form, "rcp"))
        mpfr_ui_div(r, 1, r, rounding);
    if (has(form, "rni") || has(form, "rzi") || has(form, "rmi") || has(form, "rpi"))
        mpfr_rint(r, a, rounding);
    if (has(form, "NaN") && mpfr_unordered_p(a, b))
        mpfr_set_nan(r);
}

static inline bool is_of_class(const Form *form, mpfr_t a) {
    bool is_tiny = is_subnormal(a, form->sources[0]);
    return has(form, "finite")      ? mpfr_number_p(a)
           : has(form, "infinite")  ? mpfr_inf_p(a)
           : has(form, "normal")    ? mpfr_number_p(a) && !is_tiny
           : has(form, "subnormal") ? is_tiny
                                    : has(form, "notanumber") == !!mpfr_nan_p(a);
}

static inline uint64_t float_as_integer(const Form *form, mpfr_t r) {
    if (mpfr_nan_p(r))
        return form->result.bits == 64 || form->sources[0].bits == 64
                   ? UINT64_C(1) << (form->result.bits - 1)
                   : 0;
    mpz_t whole;
    mpz_init(whole);
    if (mpfr_inf_p(r))
        mpfr_set_si_2exp(r, mpfr_sgn(r), 100, MPFR_RNDN);
    mpfr_get_z(whole, r, MPFR_RNDN);
    uint64_t bits = store_integer(whole, form->result, true);
    mpz_clear(whole);
    return bits;
}

// The ISA's bounds, loosened to powers of two. False where it gives none.
static inline bool error_bound(const Form *form, double a, double b, double value, double *bound) {
    Format format = form->result;
    double size = __builtin_fabs(value), least = __builtin_ldexp(1, 1 - (int)bias_of(format));
    int bits = format.bits == 64 ? 19 : format.precision - 3;
    bits = is_op(form, "tanh") && bits > 10 ? 10 : bits;
    // Near the least normal number a result may be flushed, or have few bits.
    *bound = __builtin_ldexp(size, -bits) + (size < 2 * least ? least : 0);
    if (is_op(form, "sin") || is_op(form, "cos") || is_op(form, "lg2"))
        *bound += 0x1p-20;
    if (is_op(form, "sin") || is_op(form, "cos"))
        return __builtin_fabs(a) <= 6.28;
    // A quotient that is within the bound of overflowing may do so.
    bool in_range = has(form, "full") || __builtin_fabs(b) <= 0x1p126;
    return !is_op(form, "div") || (in_range && (size < 0x1.fffp127 || size > 0x1.001p128));
}

static inline bool is_close(const Form *form, mpfr_t exact, mpfr_t a, mpfr_t b, mpfr_t actual) {
    double bound, value = mpfr_get_d(exact, MPFR_RNDN);
    if (!error_bound(form, mpfr_get_d(a, MPFR_RNDN), mpfr_get_d(b, MPFR_RNDN), value, &bound))
        return true;
    round_float(form, exact, form->result);
    if (!mpfr_number_p(exact))
        return mpfr_equal_p(exact, actual) || (mpfr_nan_p(exact) && mpfr_nan_p(actual));
    return __builtin_fabs(mpfr_get_d(actual, MPFR_RNDN) - value) <= bound;
}

static inline bool is_approximate(const Form *form) {
    return has(form, "approx") || has(form, "full");
}

static inline void load_source(const Form *form, int index, uint64_t bits, mpfr_t value) {
    Format format = form->sources[index];
    mpz_t whole;
    mpz_init(whole);
    load_integer(whole, format, bits);
    mpfr_set_z(value, whole, MPFR_RNDN);
    mpz_clear(whole);
    if (format.kind == 'f') {
        // The approximations in f64 look only at the upper word.
        bits &= format.bits == 64 && is_approximate(form) ? ~ones(32) : UINT64_MAX;
        load_float(value, format, bits);
        flush_if_asked(form, value, format);
    }
}

// For a form whose formats are no pairs. Any NaN stands for any other.
static inline bool float_result_is_right(const Form *form, const uint64_t *x, uint64_t bits) {
    mpfr_t a, b, c, r, actual;
    mpfr_inits2(64, a, b, c, actual, NULL);
    mpfr_init2(r, is_op(form, "add") || is_op(form, "sub") || is_op(form, "fma") ? EXACT_PRECISION
                                                                                 : 200);
    load_source(form, 0, x[0], a);
    load_source(form, 1, x[1], b);
    load_source(form, 2, x[2], c);
    calculate_float(form, r, a, b, c);
    bool is_right;
    if (is_op(form, "setp") || is_op(form, "set")) {
        is_right =
            bits ==
            (holds(form, mpfr_cmp(a, b), mpfr_unordered_p(a, b)) ? ones(form->result.bits) : 0);
    } else if (form->result.kind != 'f') {
        is_right =
            bits == (is_op(form, "testp") ? is_of_class(form, a) : float_as_integer(form, r));
    } else if (load_float(actual, form->result, bits), is_approximate(form)) {
        is_right = is_close(form, r, a, b, actual);
    } else {
        round_float(form, r, form->result);
        is_right = mpfr_nan_p(r)
                       ? mpfr_nan_p(actual)
                       : mpfr_equal_p(r, actual) && !mpfr_signbit(r) == !mpfr_signbit(actual);
    }
    mpfr_clears(a, b, c, r, actual, NULL);
    return is_right;
}

static inline bool result_is_right(const Form *form, const uint64_t *x, uint64_t bits) {
    uint64_t expected;
    if ((form->result.kind != 'f' && form->sources[0].kind != 'f') || is_op(form, "selp"))
        return !integer_reference(form, x, &expected) || bits == expected;
    if (!form->result.is_pair)
        return float_result_is_right(form, x, bits);
    Form half = *form;
    half.result.bits = 16;
    if (is_op(form, "cvt"))
        return float_result_is_right(&half, (uint64_t[4]){x[0]}, bits >> 16) &&
               float_result_is_right(&half, (uint64_t[4]){x[1]}, bits & 0xffff);
    return float_result_is_right(&half, x, bits & 0xffff) &&
           float_result_is_right(&half, (uint64_t[4]){x[0] >> 16, x[1] >> 16, x[2] >> 16},
                                 bits >> 16);
}
