#include "gen/values/values.h"

#include "gen/values/specials.h"

#include <math.h>
#include <stdlib.h>

enum { PALETTE_SIZE = 32 };

static bool is_float(const Fill *fill) { return dtype_is_float(fill->dtype); }

// Close to a standard normal value, from one draw: the sum of four uniform ones. The odd factor
// fills the significand, so that products round.
static inline double noise(Random *random) {
    uint64_t bits = random_bits(random);
    uint64_t pairs = (bits & 0x0000ffff0000ffffU) + ((bits >> 16) & 0x0000ffff0000ffffU);
    int64_t sum = (int64_t)((pairs & 0xffffffffU) + (pairs >> 32));
    return ((double)sum - 131070.3) * 2.6428997921303014e-5;
}

static Cell whole_number(const Fill *fill, int64_t value) {
    return is_float(fill) ? (Cell){.f = (double)value} : (Cell){.i = value};
}

static Cell negated(const Fill *fill, Cell value) {
    return is_float(fill) ? (Cell){.f = -value.f} : (Cell){.i = (int64_t)(0 - (uint64_t)value.i)};
}

static Cell ordinary_value(const Fill *fill) {
    if (is_float(fill) && random_chance(fill->random, 0.6))
        return (Cell){.f = 2 * noise(fill->random)};
    return whole_number(fill, random_between(fill->random, -2, 4));
}

static Cell core_special(const Fill *fill) {
    Cell specials[CORE_SPECIAL_COUNT];
    specials_core(fill->dtype, specials);
    return specials[random_below(fill->random, CORE_SPECIAL_COUNT)];
}

// Loops draw from a copy of the generator, which the compiler can then keep in a register.
static void fill_noise(const Fill *fill, double mean, double scale) {
    Random random = {random_bits(fill->random)};
    for (int64_t i = 0; i < fill->count; i++)
        fill->cells[i].f = mean + scale * noise(&random);
}

static void fill_whole(const Fill *fill, int64_t low, int64_t high) {
    Random random = {random_bits(fill->random)};
    for (int64_t i = 0; i < fill->count; i++)
        fill->cells[i] = whole_number(fill, random_between(&random, low, high));
}

static void fill_from(const Fill *fill, const Cell *palette, int size) {
    Random random = {random_bits(fill->random)};
    for (int64_t i = 0; i < fill->count; i++)
        fill->cells[i] = palette[random_below(&random, size)];
}

static int palette_size(const Fill *fill) {
    return fill->count < PALETTE_SIZE ? (int)fill->count : PALETTE_SIZE;
}

void values_plain(const Fill *fill) {
    if (is_float(fill))
        fill_noise(fill, 0, 1);
    else if (fill->dtype == DTYPE_BOOL)
        fill_whole(fill, 0, 1);
    else
        fill_whole(fill, fill->dtype == DTYPE_U8 ? 0 : -9, 12);
}

static void scaled_noise(const Fill *fill) {
    int exponent = (int)random_between(fill->random, -5, 4);
    if (is_float(fill))
        fill_noise(fill, 0, ldexp(1, exponent));
    else
        fill_whole(fill, -(128 << abs(exponent)), 128 << abs(exponent));
}

// Sums of these are exact in any order, so envelopes stay points. Halves are ties for rounding.
static void exact_numbers(const Fill *fill) {
    int64_t high = random_between(fill->random, 1, 8);
    fill_whole(fill, random_chance(fill->random, 0.3) ? 0 : -high, high);
    if (is_float(fill) && random_chance(fill->random, 0.3))
        for (int64_t i = 0; i < fill->count; i++)
            fill->cells[i].f *= 0.5;
}

static void ties(const Fill *fill) {
    Cell palette[] = {ordinary_value(fill), ordinary_value(fill), ordinary_value(fill)};
    fill_from(fill, palette, (int)random_between(fill->random, 2, 3));
}

static void constant(const Fill *fill) {
    Cell value = ordinary_value(fill);
    fill_from(fill, &value, 1);
}

// The length in memory of a row, a plane or a channel.
static int64_t run_length(const Fill *fill) {
    const Layout *layout = fill->layout;
    if (layout->shape.rank == 0)
        return 1;
    int dim = random_below(fill->random, layout->shape.rank);
    int64_t length = layout->strides[dim] > 1 ? layout->strides[dim] : layout->shape.dims[dim];
    return length > 0 ? length : 1;
}

static void constant_rows(const Fill *fill) {
    values_plain(fill);
    int64_t length = run_length(fill);
    for (int64_t start = fill->layout->offset; start < fill->count; start += length)
        for (int64_t i = start + 1; i < start + length && i < fill->count; i++)
            fill->cells[i] = fill->cells[start];
}

static void mostly_zeros(const Fill *fill) {
    Cell zero = whole_number(fill, 0);
    Cell palette[] = {zero, negated(fill, zero), ordinary_value(fill), zero, negated(fill, zero)};
    fill_from(fill, palette, (int)random_between(fill->random, 2, COUNT_OF(palette)));
}

// Distinct and in order, so that a misplaced element shows and an extreme lies at an end.
static void ramp(const Fill *fill) {
    int64_t step = random_chance(fill->random, 0.5) ? 1 : -1;
    int64_t start = random_chance(fill->random, 0.5) ? 1 : -step * fill->count / 2;
    double scale = ldexp(1, 2 - ilogb((double)fill->count));
    for (int64_t i = 0; i < fill->count; i++) {
        fill->cells[i] = whole_number(fill, start + step * i);
        if (is_float(fill))
            fill->cells[i].f *= scale;
    }
}

static void cancel_pairs(const Fill *fill) {
    int64_t distance = random_chance(fill->random, 0.6) ? 1 : run_length(fill);
    for (int64_t start = distance; start < fill->count; start += 2 * distance)
        for (int64_t i = start; i < start + distance && i < fill->count; i++)
            fill->cells[i] = negated(fill, fill->cells[i - distance]);
}

static void cancelling(const Fill *fill) {
    values_plain(fill);
    cancel_pairs(fill);
}

static Cell neighbour(const Fill *fill, Cell value, int steps) {
    if (is_float(fill))
        return (Cell){.f = specials_neighbour(fill->dtype, value.f, steps)};
    return (Cell){.i = (int64_t)((uint64_t)value.i + (uint64_t)steps)};
}

static void neighbours(const Fill *fill) {
    Cell centre = ordinary_value(fill);
    Cell palette[] = {centre, neighbour(fill, centre, 1), neighbour(fill, centre, -1)};
    fill_from(fill, palette, COUNT_OF(palette));
}

// A mean far above the spread, which a one-pass variance cannot bear.
static void far_mean(const Fill *fill) {
    if (!is_float(fill)) {
        fill_whole(fill, 100, 127);
        return;
    }
    int exponent = (int)random_between(fill->random, 2, DTYPES[fill->dtype].precision * 2 / 3);
    fill_noise(fill, ldexp(noise(fill->random), exponent), 1);
}

static void extreme_scale(const Fill *fill) {
    Random random = {random_bits(fill->random)};
    if (!is_float(fill)) {
        for (int64_t i = 0; i < fill->count; i++)
            fill->cells[i].i = (int64_t)random_bits(&random);
        return;
    }
    double scale = specials_scale(fill->dtype, fill->random);
    double largest = DTYPES[fill->dtype].largest;
    if (random_chance(fill->random, 0.2))
        values_calm(fill);
    else
        values_plain(fill);
    for (int64_t i = 0; i < fill->count; i++) {
        double value = fill->cells[i].f * scale;
        fill->cells[i].f = value > largest ? largest : value < -largest ? -largest : value;
    }
    if (random_chance(fill->random, 0.15))
        cancel_pairs(fill);
}

// Every element has a magnitude of its own.
static void mixed_scales(const Fill *fill) {
    Random random = {random_bits(fill->random)};
    if (!is_float(fill)) {
        int bits = 8 * DTYPES[fill->dtype].size;
        for (int64_t i = 0; i < fill->count; i++)
            fill->cells[i].i = (int64_t)random_bits(&random) >> (63 - random_below(&random, bits));
        return;
    }
    int top = ilogb(DTYPES[fill->dtype].largest) - 2;
    int reach = top > 30 && random_chance(&random, 0.6) ? 30 : top;
    double scales[PALETTE_SIZE];
    for (int i = 0; i < palette_size(fill); i++)
        scales[i] = ldexp(1, (int)random_between(&random, -reach, reach));
    for (int64_t i = 0; i < fill->count; i++)
        fill->cells[i].f = noise(&random) * scales[random_below(&random, palette_size(fill))];
}

static void edges(const Fill *fill) {
    Cell palette[PALETTE_SIZE];
    int size = random_chance(fill->random, 0.25) ? 1 : palette_size(fill);
    for (int i = 0; i < size; i++)
        palette[i] = specials_edge(fill->dtype, fill->random);
    fill_from(fill, palette, size);
}

static Cell threshold(const Fill *fill) {
    if (fill->threshold_count == 0)
        return specials_edge(fill->dtype, fill->random);
    double value = fill->thresholds[random_below(fill->random, fill->threshold_count)];
    if (random_chance(fill->random, 0.3))
        value *= (double)random_between(fill->random, -3, 3);
    Cell cell = dtype_convert(DTYPE_F64, fill->dtype, (Cell){.f = value});
    return neighbour(fill, cell, (int)random_between(fill->random, -1, 1));
}

static void thresholds(const Fill *fill) {
    Cell palette[PALETTE_SIZE / 2];
    for (int i = 0; i < COUNT_OF(palette); i++)
        palette[i] = threshold(fill);
    fill_from(fill, palette, COUNT_OF(palette));
}

static Cell poison(const Fill *fill) {
    if (!is_float(fill) || random_chance(fill->random, 0.3))
        return random_chance(fill->random, 0.6) ? core_special(fill)
                                                : specials_edge(fill->dtype, fill->random);
    double largest = DTYPES[fill->dtype].largest;
    const double worst[] = {(double)NAN, (double)NAN, HUGE_VAL, -HUGE_VAL, largest, -largest};
    return (Cell){.f = worst[random_below(fill->random, COUNT_OF(worst))]};
}

// Vector loops treat their first and last elements apart.
static int64_t poison_position(const Fill *fill) {
    if (random_chance(fill->random, 0.75))
        return random_below(fill->random, fill->count);
    return random_chance(fill->random, 0.6) ? fill->count - 1 : 0;
}

static void poisoned(const Fill *fill) {
    if (random_chance(fill->random, 0.7))
        values_plain(fill);
    else
        values_calm(fill);
    double room = fmin((double)fill->count / (4 * fill->fan_in), 12);
    int count = 1 + random_below(fill->random,
                                 room < 2 ? 1 + random_chance(fill->random, 0.25) : (int64_t)room);
    for (int i = 0; i < count; i++) {
        int64_t position = poison_position(fill);
        fill->cells[position] = poison(fill);
    }
}

// A whole row of one special value, as a mask leaves before a softmax.
static void poisoned_row(const Fill *fill) {
    values_plain(fill);
    int64_t length = run_length(fill);
    int64_t start = length * random_below(fill->random, fill->count / length);
    Cell value = poison(fill);
    for (int64_t i = start; i < start + length && i < fill->count; i++)
        fill->cells[i] = value;
}

static void few_specials(const Fill *fill) {
    Cell palette[] = {core_special(fill), core_special(fill), core_special(fill),
                      ordinary_value(fill)};
    fill_from(fill, palette, (int)random_between(fill->random, 1, COUNT_OF(palette)));
}

typedef struct {
    void (*fill)(const Fill *fill);
    int weight;
} Strategy;

static const Strategy CALM[] = {
    {values_plain, 30}, {scaled_noise, 14}, {exact_numbers, 22}, {ties, 6},
    {constant, 6},      {constant_rows, 5}, {mostly_zeros, 5},   {ramp, 4},
    {cancelling, 3},    {neighbours, 2},    {far_mean, 3},
};

static const Strategy WILD[] = {
    {extreme_scale, 28}, {mixed_scales, 12}, {edges, 14},       {thresholds, 12},
    {poisoned, 24},      {poisoned_row, 4},  {few_specials, 6},
};

// The weights of a table add up to 100.
static void fill_by(const Fill *fill, const Strategy *strategy) {
    for (int left = random_below(fill->random, 100); left >= strategy->weight; strategy++)
        left -= strategy->weight;
    strategy->fill(fill);
}

static void fill_mask(const Fill *fill) {
    const double densities[] = {0.5, 0.5, 0.5, 0.1, 0.9, 0, 1};
    double density = densities[random_below(fill->random, COUNT_OF(densities))];
    Random random = {random_bits(fill->random)};
    for (int64_t i = 0; i < fill->count; i++)
        fill->cells[i].i = random_chance(&random, density);
    if (random_chance(fill->random, 0.3))
        fill->cells[poison_position(fill)].i ^= 1;
}

void values_calm(const Fill *fill) {
    if (fill->dtype == DTYPE_BOOL && random_chance(fill->random, 0.85))
        fill_mask(fill);
    else if (fill->dtype == DTYPE_BOOL)
        constant_rows(fill);
    else
        fill_by(fill, CALM);
}

void values_wild(const Fill *fill) {
    if (fill->dtype == DTYPE_BOOL)
        fill_mask(fill);
    else
        fill_by(fill, WILD);
}

// Position p takes special (p + lane * (p / K)) mod K. For a prime K, the lanes are the rows of
// mutually orthogonal Latin squares.
void values_crossed(const Fill *fill, int lane, int64_t start) {
    if (fill->dtype == DTYPE_BOOL) {
        values_plain(fill);
        return;
    }
    Cell specials[CORE_SPECIAL_COUNT];
    specials_core(fill->dtype, specials);
    for (int64_t i = 0; i < fill->count; i++) {
        uint32_t position = (uint32_t)(start + i);
        uint32_t shift = (uint32_t)lane * (position / CORE_SPECIAL_COUNT);
        fill->cells[i] = specials[(position + shift) % CORE_SPECIAL_COUNT];
    }
}

void values_echo(const Fill *fill) {
    int form = fill->dtype == DTYPE_BOOL ? 0 : random_below(fill->random, 3);
    double factor = 1 + ldexp(1, 1 - DTYPES[fill->dtype].precision);
    for (int64_t i = 0; form != 0 && i < fill->count; i++) {
        Cell *cell = &fill->cells[i];
        if (form == 1)
            *cell = negated(fill, *cell);
        else if (is_float(fill))
            cell->f *= factor;
        else
            cell->i ^= 1;
    }
}
