#include "ir/ops/fit.h"

#include "ir/ops/movement/movement.h"

int64_t fit_between(Fitting *fitting, int64_t low, int64_t high) {
    return random_between(fitting->random, low, high);
}

bool fit_chance(Fitting *fitting, double probability) {
    return random_chance(fitting->random, probability);
}

int64_t fit_size(Fitting *fitting) {
    static const int64_t SIZES[] = {1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 7, 8, 9, 16, 17};
    return SIZES[random_below(fitting->random, COUNT_OF(SIZES))];
}

int64_t fit_divisor(Fitting *fitting, int64_t number) {
    int64_t chosen = 1;
    int seen = 0;
    for (int64_t divisor = 1; divisor * divisor <= number; divisor++)
        if (number % divisor == 0 && random_below(fitting->random, ++seen) == 0)
            chosen = fit_chance(fitting, 0.5) ? divisor : number / divisor;
    return chosen;
}

int fit_dim(const Fitting *fitting, int param) {
    int64_t rank = move_max(fitting->first->shape.rank, 1);
    return (int)((fitting->args[param].integer % rank + rank) % rank);
}

int64_t fit_dim_size(const Fitting *fitting, int param) {
    return move_size(&fitting->first->shape, fit_dim(fitting, param));
}

int64_t fit_spell(Fitting *fitting, int64_t position, int64_t count) {
    return position < count && fit_chance(fitting, 0.3) ? position - count : position;
}

void fit_two_dims(Fitting *fitting, int first, int second, int rank) {
    if (rank < 2)
        return;
    Shape order = fit_permutation(fitting, rank);
    fitting->args[first] = INT_ARG(fit_spell(fitting, order.dims[0], rank));
    fitting->args[second] = INT_ARG(fit_spell(fitting, order.dims[1], rank));
}

void fit_list(Fitting *fitting, int param, Shape items) {
    fitting->args[param] = arg_list(fitting->arena, ARG_INTS, items.dims, items.rank);
}

Shape fit_permutation(Fitting *fitting, int rank) {
    Shape order = {.rank = rank};
    for (int i = 0; i < rank; i++) {
        int other = random_below(fitting->random, i + 1);
        order.dims[i] = order.dims[other];
        order.dims[other] = i;
    }
    return order;
}

Shape fit_factors(Fitting *fitting, int64_t elements, int rank) {
    Shape order = fit_permutation(fitting, rank);
    Shape shape = {.rank = rank};
    for (int i = 0; i < rank; i++) {
        int64_t size = i == rank - 1 ? elements : fit_divisor(fitting, elements);
        shape.dims[order.dims[i]] = size;
        elements /= move_max(size, 1);
    }
    return shape;
}

Shape fit_select(Fitting *fitting, int param) {
    Shape shape = fitting->first->shape;
    int64_t size = fit_dim_size(fitting, param);
    fitting->args[param + 1] = INT_ARG(fit_spell(fitting, fit_between(fitting, 0, size - 1), size));
    if (shape.rank > 0)
        shape_remove(&shape, fit_dim(fitting, param));
    return shape;
}

// A bound of a slice in any of its spellings: omitted, from the end, or far outside.
static Arg spell_bound(Fitting *fitting, int64_t bound, int64_t size, int64_t omitted) {
    if (bound == omitted && fit_chance(fitting, 0.5))
        return NONE_ARG;
    if ((bound == 0 || bound == size) && fit_chance(fitting, 0.25))
        return INT_ARG(bound == 0 ? -size - 2 : size + 2);
    return INT_ARG(fit_spell(fitting, bound, size));
}

Shape fit_slice(Fitting *fitting, int param) {
    int64_t size = fit_dim_size(fitting, param);
    int64_t step = move_max(fitting->args[param + 3].integer, 1);
    int64_t start = fit_chance(fitting, 0.35) ? 0 : fit_between(fitting, 0, size - 1);
    int64_t end = fit_chance(fitting, 0.35) ? size : fit_between(fitting, start + 1, size);
    end = fit_chance(fitting, 0.02) ? fit_between(fitting, 0, start) : move_min(end, size);
    fitting->args[param + 1] = spell_bound(fitting, start, size, 0);
    fitting->args[param + 2] = spell_bound(fitting, end, size, size);
    Shape shape = fitting->first->shape;
    shape.dims[fit_dim(fitting, param)] = (move_max(end - start, 0) + step - 1) / step;
    return shape;
}

Shape fit_diagonal(Fitting *fitting, int param) {
    Shape shape = fitting->first->shape;
    if (shape.rank < 2)
        return shape;
    fit_two_dims(fitting, param + 1, param + 2, shape.rank);
    int first = fit_dim(fitting, param + 1);
    int second = fit_dim(fitting, param + 2);
    int64_t rows = shape.dims[first];
    int64_t columns = shape.dims[second];
    int64_t beyond = fit_chance(fitting, 0.1);
    int64_t offset = 0;
    if (fit_chance(fitting, 0.6))
        offset = fit_between(fitting, 1 - rows - beyond, columns - 1 + beyond);
    fitting->args[param] = INT_ARG(offset);
    int64_t length = move_min(rows + move_min(offset, 0), columns - move_max(offset, 0));
    shape_remove(&shape, (int)move_max(first, second));
    shape_remove(&shape, (int)move_min(first, second));
    shape_insert(&shape, shape.rank, move_max(length, 0));
    return shape;
}
