#include "ir/ops/contractions/window.h"

#include "ir/ops/fit.h"

#include <inttypes.h>
#include <string.h>

Shape window_input_shape(Builder *builder, int rank) {
    Shape shape = move_shape(builder, "input", rank + 1, rank + 2);
    BUILD_CHECK(builder, move_span(builder, &shape, shape.rank - rank - 1, shape.rank) > 0,
                "only the batch of input may be empty, but its shape is %s",
                shape_text(&shape).text);
    return shape;
}

static int64_t read_item(Builder *builder, const char *name, int index, int64_t omitted,
                         int64_t lowest) {
    int64_t item =
        build_has(builder, name) ? move_list_item(build_arg(builder, name), index) : omitted;
    BUILD_CHECK(builder, item >= lowest, "%s must be at least %" PRId64 ", not %" PRId64, name,
                lowest, item);
    return item;
}

Window window_read(Builder *builder, const Shape *input, int rank) {
    Window window = {.rank = rank};
    Shape weight = {0};
    if (build_has(builder, "weight"))
        weight = move_shape(builder, "weight", rank + 2, rank + 2);
    for (int i = 0; i < rank; i++) {
        Axis *axis = &window.axes[i];
        axis->size = input->dims[input->rank - rank + i];
        axis->kernel = read_item(builder, "kernel_size", i, weight.dims[i + 2], 1);
        axis->stride = read_item(builder, "stride", i, axis->kernel, 1);
        axis->padding = read_item(builder, "padding", i, 0, 0);
        axis->dilation = read_item(builder, "dilation", i, 1, 1);
        move_times(builder, axis->kernel, axis->dilation);
    }
    return window;
}

void window_place(Builder *builder, Window *window, bool ceil_mode) {
    for (int i = 0; i < window->rank; i++) {
        Axis *axis = &window->axes[i];
        int64_t room = axis->size + 2 * axis->padding - axis_reach(axis);
        room += ceil_mode ? axis->stride - 1 : 0;
        BUILD_CHECK(builder, room >= 0,
                    "a kernel that spans %" PRId64 " does not fit a padded size of %" PRId64,
                    axis_reach(axis), axis->size + 2 * axis->padding);
        axis->output = room / axis->stride + 1;
        // The last window must start inside the input, or in the padding before it.
        if (ceil_mode && (axis->output - 1) * axis->stride >= axis->size + axis->padding)
            axis->output--;
    }
}

Shape window_output_shape(const Window *window, Shape shape) {
    for (int i = 0; i < window->rank; i++)
        shape.dims[shape.rank - window->rank + i] = window->axes[i].output;
    return shape;
}

int64_t window_places(Builder *builder, const Window *window) {
    int64_t count = 1;
    for (int i = 0; i < window->rank; i++)
        count = move_times(builder, count, window->axes[i].output);
    return count;
}

int64_t window_taps(Builder *builder, const Window *window) {
    int64_t count = 1;
    for (int i = 0; i < window->rank; i++)
        count = move_times(builder, count, window->axes[i].kernel);
    return count;
}

Ref window_pad(Builder *builder, const Window *window, Ref value) {
    int first = build_shape(builder, value).rank - window->rank;
    Ref zero = build_constant(builder, build_dtype(builder, value), 0);
    for (int i = 0; i < window->rank; i++) {
        int64_t padding = window->axes[i].padding;
        if (padding > 0)
            value = build_pad(builder, value, first + i, padding, padding, zero);
    }
    return value;
}

Layout window_layout(const Window *window, Layout padded) {
    int first = padded.shape.rank - window->rank;
    for (int i = 0; i < window->rank; i++) {
        const Axis *axis = &window->axes[i];
        int64_t stride = padded.strides[first + i];
        padded.shape.dims[first + i] = axis->output;
        padded.strides[first + i] = axis->output > 1 ? stride * axis->stride : stride;
        layout_insert(&padded, padded.shape.rank, axis->kernel,
                      axis->kernel > 1 ? stride * axis->dilation : stride);
    }
    return padded;
}

static Axis draw_axis(Fitting *fitting, int rank, bool dilates) {
    // Compilers unroll small windows and loop over large ones.
    static const int64_t KERNELS[] = {1, 2, 2, 3, 3, 3, 3, 4, 5, 6, 7, 9};
    Axis axis = {.stride = 1, .dilation = 1};
    axis.kernel = KERNELS[random_below(fitting->random, rank == 3 ? 7 : COUNT_OF(KERNELS))];
    if (fit_chance(fitting, 0.5))
        axis.stride = fit_between(fitting, 2, 3);
    if (dilates && fit_chance(fitting, 0.2))
        axis.dilation = fit_between(fitting, 2, 3);
    if (fit_chance(fitting, 0.5))
        axis.padding = fit_between(fitting, 1, axis.kernel / 2 + 1);
    return axis;
}

Window window_draw(Fitting *fitting, int rank, bool dilates, bool is_pool) {
    const Shape *shape = &fitting->first->shape;
    Window window = {.rank = rank};
    Axis drawn = draw_axis(fitting, rank, dilates);
    for (int i = 0; i < rank; i++) {
        Axis axis = fit_chance(fitting, 0.25) ? draw_axis(fitting, rank, dilates) : drawn;
        axis.size = shape->rank >= rank ? move_max(shape->dims[shape->rank - rank + i], 1) : 1;
        axis.dilation = move_min(axis.dilation, axis.size);
        for (;; axis.kernel--) {
            if (is_pool)
                axis.padding = move_min(axis.padding, axis.kernel / 2);
            if (axis_reach(&axis) <= axis.size + 2 * axis.padding)
                break;
        }
        axis.output = (axis.size + 2 * axis.padding - axis_reach(&axis)) / axis.stride + 1;
        window.axes[i] = axis;
    }
    return window;
}

void window_fit(Fitting *fitting, int param, const Window *window, size_t field) {
    Shape items = {.rank = window->rank};
    bool all_equal = true;
    for (int i = 0; i < window->rank; i++) {
        memcpy(&items.dims[i], (const char *)&window->axes[i] + field, sizeof(int64_t));
        all_equal = all_equal && items.dims[i] == items.dims[0];
    }
    if (all_equal)
        fitting->args[param] = INT_ARG(items.dims[0]);
    else
        fit_list(fitting, param, items);
}
