// The part of gen/values/values.h that keeps values where the graph's ops can use them.
#include "gen/values/values.h"

#include <math.h>
#include <stdlib.h>

void values_keep_range(const Fill *fill, Range range) {
    if (range == RANGE_ANY || fill->dtype == DTYPE_BOOL)
        return;
    Cell *cells = fill->cells;
    if (!dtype_is_float(fill->dtype)) {
        for (int64_t i = 0; i < fill->count; i++)
            cells[i].i = (cells[i].i < 0 ? ~cells[i].i : cells[i].i) & DTYPES[fill->dtype].max;
        return;
    }
    // Zeros keep their sign, and what is not finite was put there on purpose.
    for (int64_t i = 0; range != RANGE_UNIT && i < fill->count; i++)
        cells[i].f = cells[i].f == 0 ? cells[i].f : fabs(cells[i].f);
    if (range == RANGE_POSITIVE)
        return;
    for (int64_t i = 0; i < fill->count; i++) {
        double size = fabs(cells[i].f);
        if (range == RANGE_ABOVE_ONE && size < 1)
            cells[i].f = 1 + size;
        else if (range != RANGE_ABOVE_ONE && size > 1 && isfinite(size))
            cells[i].f = 1 / cells[i].f;
    }
}

Range values_range(const Fill *fill) {
    double low = HUGE_VAL, high = -HUGE_VAL;
    for (int64_t i = 0; i < fill->count; i++) {
        double value = dtype_as_double(fill->dtype, fill->cells[i]);
        if (isfinite(value)) {
            low = value < low ? value : low;
            high = value > high ? value : high;
        }
    }
    // A constant tensor says nothing of the range, and a few values can lie in one by chance.
    bool telling = low < high && fill->count >= 6;
    if (telling && low >= -1 && high <= 1)
        return low >= 0 ? RANGE_POSITIVE_UNIT : RANGE_UNIT;
    if (telling && low >= 1)
        return RANGE_ABOVE_ONE;
    return low >= 0 && fill->dtype != DTYPE_U8 ? RANGE_POSITIVE : RANGE_ANY;
}

// Repeats only where there are more cells than values, so that scatters have one right answer.
static void fill_distinct(const Fill *fill, int64_t low, int64_t size) {
    int64_t start = random_below(fill->random, size);
    for (int64_t i = 0; i < fill->count; i++) {
        int64_t first = i - i % size;
        int64_t other = random_between(fill->random, first, i);
        fill->cells[i] = fill->cells[other];
        fill->cells[other].i = low + (start + i) % size;
    }
}

bool values_indices(const Fill *fill, const Domain *domain) {
    if (dtype_is_float(fill->dtype) || !domain->bounded || domain->high - domain->low > 1e6 ||
        domain->high < domain->low || fabs(domain->low) > 1e6)
        return false;
    int64_t low = (int64_t)ceil(domain->low), high = (int64_t)floor(domain->high);
    int form = random_below(fill->random, 10);
    if (form < 4) {
        // A negative index names the same place as a positive one.
        int64_t first = low < 0 && high >= 0 ? 0 : low;
        fill_distinct(fill, first, high >= first ? high - first + 1 : 1);
        return true;
    }
    int64_t repeated = random_between(fill->random, low, high);
    for (int64_t i = 0; i < fill->count; i++)
        if (form == 4)
            fill->cells[i].i = repeated;
        else if (form == 5)
            fill->cells[i].i = random_chance(fill->random, 0.5) ? low : high;
        else
            fill->cells[i].i = random_between(fill->random, low, high);
    return true;
}

static bool in_domain(const Domain *domain, double value) {
    return domain_holds(domain, value) && !(domain->sorted && isnan(value));
}

static Cell draw_in_domain(const Fill *fill, const Domain *domain) {
    double low = domain->bounded ? domain->low : -4, high = domain->bounded ? domain->high : 4;
    double near_low = fmax(low, fmin(high, 0) - 8), near_high = fmin(high, fmax(low, 0) + 8);
    double middle = near_low + random_unit(fill->random) * (near_high - near_low);
    const double candidates[] = {dtype_is_float(fill->dtype) ? middle : round(middle), 1, near_high,
                                 near_low};
    Cell cell = {0};
    for (int i = 0; i < COUNT_OF(candidates); i++) {
        cell = dtype_convert(DTYPE_F64, fill->dtype, (Cell){.f = candidates[i]});
        if (in_domain(domain, dtype_as_double(fill->dtype, cell)))
            break;
    }
    return cell;
}

static int compare_floats(const void *left, const void *right) {
    double a = ((const Cell *)left)->f, b = ((const Cell *)right)->f;
    return a != b ? (a > b) - (a < b) : (signbit(b) != 0) - (signbit(a) != 0);
}

static int compare_integers(const void *left, const void *right) {
    int64_t a = ((const Cell *)left)->i, b = ((const Cell *)right)->i;
    return (a > b) - (a < b);
}

void values_keep_domain(const Fill *fill, const Domain *domain) {
    if (!domain->bounded && !domain->nonzero && !domain->sorted)
        return;
    for (int64_t i = 0; i < fill->count; i++) {
        Cell cell = dtype_convert(fill->dtype, fill->dtype, fill->cells[i]);
        bool inside = in_domain(domain, dtype_as_double(fill->dtype, cell));
        fill->cells[i] = inside ? cell : draw_in_domain(fill, domain);
    }
    // Strides are never negative, so every row of every view of a sorted buffer is sorted.
    if (domain->sorted)
        qsort(fill->cells, (size_t)fill->count, sizeof(Cell),
              dtype_is_float(fill->dtype) ? compare_floats : compare_integers);
}
