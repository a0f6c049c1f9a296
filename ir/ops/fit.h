// What the `fit` functions of the movement, contraction and window rows share. A fit function
// names its row's parameters, in their order, in an enum of its own.
#pragma once

#include "ir/op.h"

int64_t fit_between(Fitting *fitting, int64_t low, int64_t high);
bool fit_chance(Fitting *fitting, double probability);
// A small size, and now and then one just past a vector's width.
int64_t fit_size(Fitting *fitting);
// One of the divisors of `number`; 1 for 0.
int64_t fit_divisor(Fitting *fitting, int64_t number);

// The dimension of the first tensor that a Dim argument names.
int fit_dim(const Fitting *fitting, int param);
// The size of that dimension; 1 for a 0-d tensor.
int64_t fit_dim_size(const Fitting *fitting, int param);
// `position` among `count`, spelled from the end now and then.
int64_t fit_spell(Fitting *fitting, int64_t position, int64_t count);
// Makes two arguments name different dimensions among `rank`.
void fit_two_dims(Fitting *fitting, int first, int second, int rank);

// Sets an Ints argument to the items of a shape.
void fit_list(Fitting *fitting, int param, Shape items);
// The dimensions 0 to rank - 1 in a random order.
Shape fit_permutation(Fitting *fitting, int rank);
// A shape of `rank` dimensions that holds `elements`.
Shape fit_factors(Fitting *fitting, int64_t elements, int rank);

// These fit the arguments from `param` on, and give the shape of the view.
Shape fit_select(Fitting *fitting, int param);   // dim, index
Shape fit_slice(Fitting *fitting, int param);    // dim, start, end, step
Shape fit_diagonal(Fitting *fitting, int param); // offset, dim1, dim2
