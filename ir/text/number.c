#include "ir/text/number.h"

#include <fenv.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// Elements are little-endian, as on every machine that the frameworks run on.
static uint64_t load_bits(DType dtype, const void *element) {
    uint64_t bits = 0;
    memcpy(&bits, element, dtype_bytes(dtype, 1));
    return bits;
}

static uint64_t sign_bit(DType dtype) { return UINT64_C(1) << (DTYPES[dtype].size * 8 - 1); }
static uint64_t quiet_bit(DType dtype) { return UINT64_C(1) << (DTYPES[dtype].precision - 2); }
static uint64_t fraction_mask(DType dtype) { return 2 * quiet_bit(dtype) - 1; }
static uint64_t infinity_bits(DType dtype) { return (sign_bit(dtype) - 1) & ~fraction_mask(dtype); }

static double read_rounded(const char *text, int direction) {
    int previous = fegetround();
    fesetround(direction);
    double value = strtod(text, NULL);
    fesetround(previous);
    return value;
}

// Rounding to double and then to 16 bits would go wrong just beside a tie. Of the two doubles
// around the number, the odd one is never a tie, and lies on the same side of each.
static double read_real(const char *text, DType dtype) {
    if (dtype == DTYPE_F64)
        return strtod(text, NULL);
    if (dtype == DTYPE_F32)
        return (double)strtof(text, NULL);
    double below = read_rounded(text, FE_DOWNWARD);
    bool is_odd = load_bits(DTYPE_F64, &below) & 1;
    return dtype_round(dtype, is_odd ? below : read_rounded(text, FE_UPWARD));
}

static bool is_hexadecimal(const char *digits) {
    return digits[0] == '0' && (digits[1] == 'x' || digits[1] == 'X');
}

static bool is_integer(const char *digits) {
    const char *first = is_hexadecimal(digits) ? digits + 2 : digits;
    size_t length = strspn(first, first == digits ? "0123456789" : "0123456789abcdefABCDEF");
    return length > 0 && first[length] == '\0';
}

bool literal_classify(Literal *literal) {
    literal->kind = is_integer(literal->digits) ? LITERAL_INTEGER : LITERAL_REAL;
    if (literal->kind == LITERAL_INTEGER)
        return true;
    char *end = NULL;
    (void)strtod(literal->digits, &end);
    return end != literal->digits && *end == '\0';
}

static bool store_real(const Literal *literal, DType dtype, void *element, Error *error) {
    uint64_t bits = infinity_bits(dtype);
    if (literal->kind == LITERAL_NAN) {
        if (literal->payload > fraction_mask(dtype))
            return error_set(error, "the payload of a NaN in %s is at most 0x%" PRIx64,
                             DTYPES[dtype].name, fraction_mask(dtype));
        bits |= literal->payload ? literal->payload : quiet_bit(dtype);
    } else if (literal->kind != LITERAL_INF) {
        dtype_store(dtype, element, 0, (Cell){.f = read_real(literal->digits, dtype)});
        bits = load_bits(dtype, element);
    }
    bits |= literal->negative ? sign_bit(dtype) : 0;
    memcpy(element, &bits, dtype_bytes(dtype, 1));
    return true;
}

// Saturates. False for a number that is not exactly an integer.
static bool read_magnitude(const Literal *literal, uint64_t *magnitude) {
    if (literal->kind == LITERAL_INF || literal->kind == LITERAL_NAN)
        return false;
    if (literal->kind != LITERAL_REAL) {
        *magnitude = strtoull(literal->digits, NULL, is_hexadecimal(literal->digits) ? 16 : 10);
        return true;
    }
    double below = read_rounded(literal->digits, FE_DOWNWARD);
    *magnitude = below < 0x1p64 ? (uint64_t)below : UINT64_MAX;
    return below >= 0x1p64 ||
           (below == floor(below) && below == read_rounded(literal->digits, FE_UPWARD));
}

static bool store_integer(const Literal *literal, DType dtype, void *element, Error *error) {
    const DTypeInfo *info = &DTYPES[dtype];
    const char *sign = literal->negative ? "-" : "";
    uint64_t magnitude = 0;
    if (!read_magnitude(literal, &magnitude))
        return error_set(error, "expected an integer, found %s%.40s", sign, literal->digits);
    if (magnitude > (literal->negative ? -(uint64_t)info->min : (uint64_t)info->max))
        return error_set(error,
                         "%s%.40s is out of range for %s, which holds %" PRId64 " to %" PRId64,
                         sign, literal->digits, info->name, info->min, info->max);
    uint64_t bits = literal->negative ? -magnitude : magnitude;
    memcpy(element, &bits, dtype_bytes(dtype, 1));
    return true;
}

bool literal_store(const Literal *literal, DType dtype, void *element, Error *error) {
    return dtype_is_float(dtype) ? store_real(literal, dtype, element, error)
                                 : store_integer(literal, dtype, element, error);
}

// A decimal this short survives any normal number of the dtype, so if a shorter spelling exists,
// this one is the same with zeros after it.
static int safe_digits(DType dtype, double magnitude) {
    if (magnitude < DTYPES[dtype].smallest_normal)
        return 1;
    return (int)((DTYPES[dtype].precision - 1) * 0.30102);
}

// Laid out as Python's repr does it.
static NumberText finite_text(DType dtype, double value) {
    enum { ENOUGH_DIGITS = 17 };
    char scientific[32];
    for (int count = safe_digits(dtype, fabs(value));; count++) {
        snprintf(scientific, sizeof scientific, "%#.*e", count - 1, fabs(value));
        if (count >= ENOUGH_DIGITS || read_real(scientific, dtype) == fabs(value))
            break;
    }
    const char *marker = strchr(scientific, 'e');
    int exponent = (int)strtol(marker + 1, NULL, 10);
    char digits[ENOUGH_DIGITS + 1] = {scientific[0]};
    int count = (int)(marker - scientific) - 1;
    memcpy(digits + 1, scientific + 2, (size_t)count - 1);
    while (count > 1 && digits[count - 1] == '0')
        digits[--count] = '\0';

    static const char ZEROS[] = "0000000000000000";
    const char *sign = signbit(value) ? "-" : "";
    NumberText number;
    if (exponent < -4 || exponent >= 16)
        snprintf(number.text, sizeof number.text, "%s%c%s%se%+03d", sign, digits[0],
                 count > 1 ? "." : "", digits + 1, exponent);
    else if (exponent < 0)
        snprintf(number.text, sizeof number.text, "%s0.%.*s%s", sign, -exponent - 1, ZEROS, digits);
    else if (count <= exponent + 1)
        snprintf(number.text, sizeof number.text, "%s%s%.*s.0", sign, digits, exponent + 1 - count,
                 ZEROS);
    else
        snprintf(number.text, sizeof number.text, "%s%.*s.%s", sign, exponent + 1, digits,
                 digits + exponent + 1);
    return number;
}

NumberText number_text(DType dtype, Cell value) {
    NumberText number;
    if (!dtype_is_float(dtype)) {
        snprintf(number.text, sizeof number.text, "%" PRId64, value.i);
        return number;
    }
    double rounded = dtype_round(dtype, value.f);
    if (isnan(rounded))
        return (NumberText){"nan"};
    if (isinf(rounded))
        return rounded < 0 ? (NumberText){"-inf"} : (NumberText){"inf"};
    return finite_text(dtype, rounded);
}

NumberText element_text(DType dtype, const void *element) {
    uint64_t bits = load_bits(dtype, element);
    if (!dtype_is_float(dtype) || (bits & ~sign_bit(dtype)) <= infinity_bits(dtype))
        return number_text(dtype, dtype_load(dtype, element, 0));
    const char *sign = bits & sign_bit(dtype) ? "-" : "";
    uint64_t payload = bits & fraction_mask(dtype);
    NumberText number;
    if (payload == quiet_bit(dtype))
        snprintf(number.text, sizeof number.text, "%snan", sign);
    else
        snprintf(number.text, sizeof number.text, "%snan(0x%" PRIx64 ")", sign, payload);
    return number;
}
