// Shapes, and layouts: where a tensor's elements lie in a flat buffer.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// A tensor of a graph has at most MAX_RANK dimensions. Steps get a few more, for windows.
enum { MAX_RANK = 8, SHAPE_CAPACITY = 12 };

typedef struct {
    int rank;
    int64_t dims[SHAPE_CAPACITY];
} Shape;

// Strides and offset count elements. Only a step's strides may be negative.
typedef struct {
    Shape shape;
    int64_t strides[SHAPE_CAPACITY];
    int64_t offset;
} Layout;

#define SHAPE(...)                                                                                 \
    ((Shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

// Saturates at INT64_MAX.
int64_t shape_elements(const Shape *shape);
bool shape_equal(const Shape *a, const Shape *b);
bool shape_broadcast(const Shape *a, const Shape *b, Shape *result);
void shape_insert(Shape *shape, int dim, int64_t size);
void shape_remove(Shape *shape, int dim);

typedef struct {
    char text[SHAPE_CAPACITY * 22 + 3];
} ShapeText;
// "[4, 5]", for messages: shape_text(&shape).text lasts until the end of the expression.
ShapeText shape_text(const Shape *shape);

Layout layout_contiguous(const Shape *shape);
// Dense, with dimension 1 innermost. The rank is at least 3.
Layout layout_channels_last(const Shape *shape);
// Ignores the offset, and the strides of dimensions of size 1, as PyTorch does.
bool layout_is_contiguous(const Layout *layout);
// Contiguous with no offset, so that its buffer holds just its elements in row-major order.
static inline bool layout_is_plain(const Layout *layout) {
    return layout_is_contiguous(layout) && layout->offset == 0;
}
// Whether both name the same buffer element at every index.
bool layout_equal(const Layout *a, const Layout *b);
// The dimensions from the outermost in memory to the innermost.
void layout_order(const Layout *layout, int *order);
// False only where no two indices share an element.
bool layout_may_overlap(const Layout *layout);
// How many elements the buffer needs. Saturates at INT64_MAX.
int64_t layout_extent(const Layout *layout);
void layout_insert(Layout *layout, int dim, int64_t size, int64_t stride);
void layout_remove(Layout *layout, int dim);
// Dimension i of the result is dimension order[i].
Layout layout_permute(const Layout *layout, const int *order);
// Broadcasts with strides of 0. False if the shapes do not allow it.
bool layout_expand(const Layout *layout, const Shape *shape, Layout *result);
// The same elements in another shape of equal count. False if that takes a copy.
bool layout_reshape(const Layout *layout, const Shape *shape, Layout *result);
// The buffer position of every element, in row-major order.
void layout_positions(const Layout *layout, int32_t *positions);
