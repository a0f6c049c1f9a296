// The geometry of a window that slides over the last dimensions of a tensor, as convolutions,
// pools and im2col share it.
#pragma once

#include "ir/ops/movement/movement.h"

enum { MAX_WINDOW_RANK = 3 };

typedef struct {
    int64_t size; // of the input
    int64_t kernel, stride, padding, dilation;
    int64_t output; // how many places the window takes
} Axis;

typedef struct {
    int rank;
    Axis axes[MAX_WINDOW_RANK];
} Window;

static inline int64_t axis_reach(const Axis *axis) {
    return axis->dilation * (axis->kernel - 1) + 1;
}

// The shape of "input": `rank` dimensions to slide over, after channels and perhaps a batch, of
// which only the batch may be empty.
Shape window_input_shape(Builder *builder, int rank);
// Reads and checks whichever of kernel_size, stride, padding and dilation the row has. Without
// kernel_size, the last dimensions of "weight" give it. Leaves `output` unset.
Window window_read(Builder *builder, const Shape *input, int rank);
// Sets `output`, and refuses a window that has no place.
void window_place(Builder *builder, Window *window, bool ceil_mode);
// `shape` with its last dimensions replaced by the window's outputs.
Shape window_output_shape(const Window *window, Shape shape);
int64_t window_places(Builder *builder, const Window *window);
int64_t window_taps(Builder *builder, const Window *window);
// Pads the last dimensions with zeros.
Ref window_pad(Builder *builder, const Window *window, Ref value);
// A layout of [leading..., outputs..., kernel...] over a dense tensor that is padded already.
Layout window_layout(const Window *window, Layout padded);

// Draws a kernel, stride, padding and dilation that suit each of the last `rank` dimensions.
// Pools may pad by half a kernel at most.
Window window_draw(Fitting *fitting, int rank, bool dilates, bool is_pool);
// Sets an IntsN argument to one field of each axis, given as offsetof(Axis, field).
void window_fit(Fitting *fitting, int param, const Window *window, size_t field);
