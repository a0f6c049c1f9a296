// The envelope of a floating product in any order. Sign and magnitude are bounded apart.
#include "oracle/envelope/sum.h"

static void multiply_signs(Product *product, const Envelope *factor) {
    bool positive = factor->high > 0 || factor->flags & (MAY_PLUS_ZERO | MAY_PLUS_INF);
    bool negative = factor->low < 0 || factor->flags & (MAY_MINUS_ZERO | MAY_MINUS_INF);
    bool was_positive = product->may_be_positive;
    bool was_negative = product->may_be_negative;
    product->may_be_positive = (was_positive && positive) || (was_negative && negative);
    product->may_be_negative = (was_positive && negative) || (was_negative && positive);
}

void product_add(Product *product, const Envelope *factor) {
    multiply_signs(product, factor);
    product->flags |= factor->flags;
    product->factors++;
    if (!envelope_has_interval(factor)) {
        product->not_ordinary = true;
        product->not_zero |= !(factor->flags & MAY_ZERO);
        product->not_inf |= !(factor->flags & MAY_INF);
        return;
    }
    double high = greater(-factor->low, factor->high);
    double low = greater(greater(factor->low, -factor->high), DBL_TRUE_MIN);
    product->low *= (long double)low;
    product->high *= (long double)high;
    product->growth *= (long double)greater(high, 1);
    product->shrink *= (long double)lesser(low, 1);
    product->odd_part = low == high ? product->odd_part * (low / quantum_of(low)) : HUGE_VAL;
}

static Envelope magnitude(const Product *product, const Arithmetic *arithmetic) {
    const DTypeInfo *info = &DTYPES[arithmetic->dtype];
    bool exact = product->odd_part < (double)(INT64_C(1) << info->precision);
    long double error =
        exact ? 0 : (long double)arithmetic_error(arithmetic, (double)product->factors - 1);
    long double growth = product->growth * (1 + error);
    long double shrink = product->shrink * (1 - error);
    bool several = product->factors > 1;

    // What a partial product loses below the normal range, the other factors may scale up.
    bool underflows = several && shrink < (long double)info->smallest_normal;
    long double lost =
        underflows ? growth * (long double)(arithmetic->underflow * (double)product->factors) : 0;
    bool to_zero = product->flags & MAY_ZERO ||
                   (underflows &&
                    shrink <= (long double)arithmetic->underflow * (long double)product->factors);
    bool to_inf = product->flags & MAY_INF || growth > (long double)info->largest;

    Envelope size = envelope_of_flags(product->flags & MAY_NAN);
    size.flags |= to_zero && !product->not_zero ? MAY_PLUS_ZERO : 0U;
    size.flags |= to_inf && !product->not_inf ? MAY_PLUS_INF : 0U;
    size.flags |= to_zero && to_inf && several ? MAY_NAN : 0U;
    if (!product->not_ordinary) {
        double low = (double)(product->low * (1 - error) - lost);
        double high = (double)(product->high * (1 + error) + lost);
        if (isinf(growth) || shrink == 0) { // beyond even long double
            low = shrink == 0 ? 0 : low;
            high = isinf(growth) ? DBL_MAX : high;
        }
        envelope_add_range(&size, low > 0 ? low : 0, high);
        envelope_add_rounded(arithmetic->dtype, &size);
    }
    return size;
}

Envelope product_result(const Product *product, const Arithmetic *arithmetic) {
    Envelope size = magnitude(product, arithmetic);
    Envelope result = product->may_be_positive ? size : envelope_of_flags(size.flags & MAY_NAN);
    if (product->may_be_negative) {
        Envelope mirrored = {.low = -size.high, .high = -size.low};
        mirrored.flags = (size.flags & MAY_PLUS_ZERO ? MAY_MINUS_ZERO : 0U) |
                         (size.flags & MAY_PLUS_INF ? MAY_MINUS_INF : 0U);
        envelope_join(arithmetic->dtype, &result, &mirrored);
    }
    return result;
}
