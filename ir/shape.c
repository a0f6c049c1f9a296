#include "ir/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static int64_t saturating_product(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

int64_t shape_elements(const Shape *shape) {
    int64_t count = 1;
    for (int d = 0; d < shape->rank; d++)
        count = saturating_product(count, shape->dims[d]);
    return count;
}

bool shape_equal(const Shape *a, const Shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, sizeof(int64_t) * (size_t)a->rank) == 0;
}

bool shape_broadcast(const Shape *a, const Shape *b, Shape *result) {
    const Shape *shorter = a->rank < b->rank ? a : b;
    Shape merged = shorter == a ? *b : *a;
    int64_t *tail = merged.dims + (merged.rank - shorter->rank);
    for (int d = 0; d < shorter->rank; d++)
        if (tail[d] == 1)
            tail[d] = shorter->dims[d];
        else if (shorter->dims[d] != 1 && shorter->dims[d] != tail[d])
            return false;
    *result = merged;
    return true;
}

static void insert_item(int64_t *items, int count, int index, int64_t item) {
    memmove(items + index + 1, items + index, sizeof *items * (size_t)(count - index));
    items[index] = item;
}

static void remove_item(int64_t *items, int count, int index) {
    memmove(items + index, items + index + 1, sizeof *items * (size_t)(count - index - 1));
    items[count - 1] = 0;
}

void shape_insert(Shape *shape, int dim, int64_t size) {
    insert_item(shape->dims, shape->rank++, dim, size);
}

void shape_remove(Shape *shape, int dim) { remove_item(shape->dims, shape->rank--, dim); }

ShapeText shape_text(const Shape *shape) {
    ShapeText result = {"["};
    size_t length = 1;
    for (int d = 0; d < shape->rank; d++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64,
                                   d ? ", " : "", shape->dims[d]);
    result.text[length] = ']';
    return result;
}

Layout layout_contiguous(const Shape *shape) {
    Layout layout = {.shape = *shape};
    int64_t stride = 1;
    for (int d = shape->rank - 1; d >= 0; d--) {
        layout.strides[d] = stride;
        stride = saturating_product(stride, shape->dims[d] > 1 ? shape->dims[d] : 1);
    }
    return layout;
}

Layout layout_channels_last(const Shape *shape) {
    Shape stored = *shape;
    shape_remove(&stored, 1);
    shape_insert(&stored, stored.rank, shape->dims[1]);
    Layout layout = layout_contiguous(&stored);
    layout_remove(&layout, shape->rank - 1);
    layout_insert(&layout, 1, shape->dims[1], 1);
    return layout;
}

bool layout_is_contiguous(const Layout *layout) {
    Layout dense = layout_contiguous(&layout->shape);
    dense.offset = layout->offset;
    return layout_equal(layout, &dense);
}

bool layout_equal(const Layout *a, const Layout *b) {
    if (!shape_equal(&a->shape, &b->shape))
        return false;
    if (shape_elements(&a->shape) == 0)
        return true;
    for (int d = 0; d < a->shape.rank; d++)
        if (a->shape.dims[d] > 1 && a->strides[d] != b->strides[d])
            return false;
    return a->offset == b->offset;
}

void layout_order(const Layout *layout, int *order) {
    for (int d = 0; d < layout->shape.rank; d++) {
        int at = d;
        for (; at > 0 && layout->strides[order[at - 1]] < layout->strides[d]; at--)
            order[at] = order[at - 1];
        order[at] = d;
    }
}

bool layout_may_overlap(const Layout *layout) {
    if (shape_elements(&layout->shape) == 0)
        return false;
    int order[SHAPE_CAPACITY];
    layout_order(layout, order);
    int64_t reach = 0;
    for (int i = layout->shape.rank - 1; i >= 0; i--) {
        int64_t size = layout->shape.dims[order[i]], stride = layout->strides[order[i]];
        if (size > 1 && stride <= reach)
            return true;
        reach += (size - 1) * stride;
    }
    return false;
}

int64_t layout_extent(const Layout *layout) {
    if (shape_elements(&layout->shape) == 0)
        return 0;
    int64_t last = layout->offset;
    for (int d = 0; d < layout->shape.rank; d++) {
        int64_t reach = saturating_product(layout->shape.dims[d] - 1, layout->strides[d]);
        if (reach > 0 && __builtin_add_overflow(last, reach, &last))
            return INT64_MAX;
    }
    return last == INT64_MAX ? last : last + 1;
}

void layout_insert(Layout *layout, int dim, int64_t size, int64_t stride) {
    insert_item(layout->strides, layout->shape.rank, dim, stride);
    shape_insert(&layout->shape, dim, size);
}

void layout_remove(Layout *layout, int dim) {
    remove_item(layout->strides, layout->shape.rank, dim);
    shape_remove(&layout->shape, dim);
}

Layout layout_permute(const Layout *layout, const int *order) {
    Layout result = *layout;
    for (int d = 0; d < layout->shape.rank; d++) {
        result.shape.dims[d] = layout->shape.dims[order[d]];
        result.strides[d] = layout->strides[order[d]];
    }
    return result;
}

bool layout_expand(const Layout *layout, const Shape *shape, Layout *result) {
    int added = shape->rank - layout->shape.rank;
    if (added < 0)
        return false;
    Layout expanded = {.shape = *shape, .offset = layout->offset};
    for (int d = 0; d < layout->shape.rank; d++)
        if (layout->shape.dims[d] == shape->dims[added + d])
            expanded.strides[added + d] = layout->strides[d];
        else if (layout->shape.dims[d] != 1)
            return false;
    *result = expanded;
    return true;
}

// Walks both shapes from the innermost dimension. `room` is what is left of a run of old dimensions
// that follow each other in memory, and a new dimension must fit into such a run.
bool layout_reshape(const Layout *layout, const Shape *shape, Layout *result) {
    Layout reshaped = layout_contiguous(shape);
    reshaped.offset = layout->offset;
    int old = layout->shape.rank - 1;
    int64_t room = 1, stride = 1;
    for (int d = shape->rank - 1; d >= 0 && shape_elements(shape) > 0; d--) {
        for (; room % shape->dims[d] != 0; old--) {
            if (old < 0)
                return false;
            if (room == 1)
                stride = layout->strides[old];
            else if (layout->shape.dims[old] > 1 && layout->strides[old] != stride * room)
                return false;
            room *= layout->shape.dims[old];
        }
        reshaped.strides[d] = stride;
        stride *= shape->dims[d];
        room /= shape->dims[d];
    }
    *result = reshaped;
    return true;
}

// Each dimension repeats the block of positions that the dimensions inside it have made.
void layout_positions(const Layout *layout, int32_t *positions) {
    if (shape_elements(&layout->shape) == 0)
        return;
    positions[0] = (int32_t)layout->offset;
    int64_t block = 1;
    for (int d = layout->shape.rank - 1; d >= 0; d--) {
        int64_t end = block * layout->shape.dims[d];
        for (int64_t i = block; i < end; i++)
            positions[i] = (int32_t)(positions[i - block] + layout->strides[d]);
        block = end;
    }
}
