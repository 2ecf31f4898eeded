/* Lays tensors out, fills them, and walks their elements a window of addresses at a time, so that
 * the host never holds a large tensor whole. */
#include "check/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { FIRST_SPATIAL = 2, FULL_ALIGNMENT = 16 };

void check_shape_set_strides(struct check_shape *shape, const ptx_strides *given, uint32_t layout)
{
    static const int inner_first[][CHECK_AXES] = {
        [PTX_NCHW] = {4, 3, 2, 1, 0},
        [PTX_NHWC] = {1, 4, 3, 2, 0},
    };
    int64_t stride = 1;
    for (int i = 0; i < CHECK_AXES; i++) {
        int axis = inner_first[layout][i];
        shape->stride[axis] = stride;
        stride *= shape->extent[axis];
    }
    for (int64_t i = 0; i < given->count; i++)
        shape->stride[i < FIRST_SPATIAL ? i : i + CHECK_AXES - given->count] = given->at[i];
}

int64_t check_shape_count(const struct check_shape *shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < CHECK_AXES; axis++)
        count *= shape->extent[axis];
    return count;
}

ptx_status check_tensor_create(struct check_tensor *tensor, ptx_handle *handle,
                               const struct check_shape *shape, bool guarded)
{
    *tensor = (struct check_tensor){.shape = *shape, .span = check_shape_count(shape) > 0};
    for (int axis = 0; axis < CHECK_AXES && tensor->span > 0; axis++) {
        int64_t reach = (shape->extent[axis] - 1) * shape->stride[axis];
        tensor->origin += MAX(-reach, 0);
        tensor->span += imaxabs(reach);
    }
    size_t size = ptx_type_size(shape->type);
    size_t misalignment =
        shape->alignment < FULL_ALIGNMENT ? MAX((size_t)shape->alignment, size) : 0;
    size_t skew = (misalignment - tensor->origin * size) % CHECK_BASE_ALIGNMENT;
    return check_buffer_create(&tensor->buffer, handle, tensor->span * size, skew, guarded);
}

char *check_tensor_pointer(const struct check_tensor *tensor)
{
    char *data = tensor->buffer.data;
    return data ? data + tensor->origin * ptx_type_size(tensor->shape.type) : NULL;
}

int64_t check_tensor_window(const struct check_tensor *tensor, int64_t first)
{
    return MIN(tensor->span - first, CHECK_WINDOW_BYTES / ptx_type_size(tensor->shape.type));
}

/* The axes that move, by rising stride. */
struct walk {
    int levels;
    struct level {
        int axis;
        int64_t extent;
        int64_t stride; /* without its sign */
        int64_t inner;  /* places that one index spans */
    } level[CHECK_AXES];
    int solid;   /* the lowest levels, which together leave no gap, */
    int64_t run; /* and the places that they span */
};

static int by_stride(const void *left, const void *right)
{
    const struct level *a = left, *b = right;
    return (a->stride > b->stride) - (a->stride < b->stride);
}

static struct walk walk_of(const struct check_shape *shape)
{
    struct walk walk = {.run = 1};
    for (int axis = 0; axis < CHECK_AXES; axis++)
        if (shape->extent[axis] > 1 && shape->stride[axis] != 0)
            walk.level[walk.levels++] =
                (struct level){axis, shape->extent[axis], imaxabs(shape->stride[axis])};
    qsort(walk.level, walk.levels, sizeof walk.level[0], by_stride);
    int64_t span = 1;
    for (int i = 0; i < walk.levels; i++) {
        walk.level[i].inner = span;
        span += (walk.level[i].extent - 1) * walk.level[i].stride;
        if (walk.solid == i && walk.level[i].stride <= walk.run) {
            walk.solid++;
            walk.run = span;
        }
    }
    return walk;
}

bool check_tensor_has_gaps(const struct check_tensor *tensor)
{
    struct walk walk = walk_of(&tensor->shape);
    return walk.solid < walk.levels;
}

/* The lowest index at which a level that starts at `base` reaches `place` or beyond. */
static int64_t first_reaching(const struct level *level, int64_t base, int64_t place)
{
    return place < base + level->inner ? 0 : (place - base - level->inner) / level->stride + 1;
}

struct visit {
    struct walk walk;
    int64_t first, end;
    check_run_fn function;
    void *user;
};

static void visit_levels(const struct visit *visit, int levels, int64_t base)
{
    if (levels == visit->walk.solid) {
        int64_t first = MAX(base, visit->first);
        visit->function(visit->user, first, MIN(base + visit->walk.run, visit->end) - first);
        return;
    }
    const struct level *level = &visit->walk.level[levels - 1];
    for (int64_t i = first_reaching(level, base, visit->first);
         i < level->extent && base + i * level->stride < visit->end; i++)
        visit_levels(visit, levels - 1, base + i * level->stride);
}

void check_tensor_visit(const struct check_tensor *tensor, int64_t first, int64_t end,
                        check_run_fn visit, void *user)
{
    struct visit state = {walk_of(&tensor->shape), first, end, visit, user};
    visit_levels(&state, state.walk.levels, 0);
}

/* Axes may interleave, so this is a search. It counts each index from the lowest address. */
static bool find_place(const struct walk *walk, int levels, int64_t place, int64_t at[CHECK_AXES])
{
    if (levels == 0)
        return place == 0;
    const struct level *level = &walk->level[levels - 1];
    for (int64_t i = first_reaching(level, 0, place);
         i < level->extent && i * level->stride <= place; i++) {
        at[level->axis] = i;
        if (find_place(walk, levels - 1, place - i * level->stride, at))
            return true;
    }
    return false;
}

void check_tensor_name_place(const struct check_tensor *tensor, int64_t place, char *text,
                             size_t size)
{
    const struct check_shape *shape = &tensor->shape;
    struct walk walk = walk_of(shape);
    int64_t at[CHECK_AXES] = {0};
    find_place(&walk, walk.levels, place, at);
    size_t used = 0;
    for (int axis = 0; axis < CHECK_AXES && used < size; axis++) {
        if (axis >= FIRST_SPATIAL && axis < CHECK_AXES - shape->rank)
            continue;
        int64_t index = shape->stride[axis] < 0 ? shape->extent[axis] - 1 - at[axis] : at[axis];
        used += snprintf(text + used, size - used, "%s%" PRId64 "%s", axis ? ", " : "[", index,
                         axis == CHECK_AXES - 1 ? "]" : "");
    }
}

/* Uploads one period, then doubles it on the device. */
static ptx_status fill_solid(const struct check_tensor *tensor, const struct check_pattern *pattern)
{
    const struct check_buffer *buffer = &tensor->buffer;
    size_t filled = MIN(buffer->bytes, (size_t)CHECK_PERIOD * ptx_type_size(pattern->type));
    CHECK_TRY(ptx_device_upload(buffer->handle, buffer->data, pattern->elements, filled, NULL));
    for (; filled < buffer->bytes; filled *= 2)
        CHECK_TRY(ptx_device_copy(buffer->handle, buffer->data + filled, buffer->data,
                                  MIN(filled, buffer->bytes - filled), NULL));
    return PTX_OK;
}

/* A window of a tensor with gaps, put together on the host. */
struct image {
    const struct check_pattern *pattern;
    size_t element_size;
    char *bytes;
    int64_t first, count;
    bool has_elements;
};

static void draw_run(void *user, int64_t place, int64_t count)
{
    struct image *image = user;
    size_t size = image->element_size;
    if (!image->has_elements)
        memset(image->bytes, CHECK_POISON, image->count * size);
    image->has_elements = true;
    for (int64_t end = place + count; place < end; place += count) {
        int64_t phase = place % CHECK_PERIOD;
        count = MIN(end - place, CHECK_PERIOD - phase);
        memcpy(image->bytes + (place - image->first) * size,
               (const char *)image->pattern->elements + phase * size, count * size);
    }
}

static ptx_status fill_with_gaps(const struct check_tensor *tensor,
                                 const struct check_pattern *pattern)
{
    size_t size = ptx_type_size(pattern->type);
    struct image image = {pattern, size, check_resize(NULL, check_tensor_window(tensor, 0) * size)};
    ptx_status status = PTX_OK;
    for (; image.first < tensor->span && status == PTX_OK; image.first += image.count) {
        image.count = check_tensor_window(tensor, image.first);
        image.has_elements = false;
        check_tensor_visit(tensor, image.first, image.first + image.count, draw_run, &image);
        if (image.has_elements)
            status =
                ptx_device_upload(tensor->buffer.handle, tensor->buffer.data + image.first * size,
                                  image.bytes, image.count * size, NULL);
    }
    free(image.bytes);
    return status;
}

ptx_status check_tensor_fill(struct check_tensor *tensor, const struct check_pattern *pattern)
{
    tensor->values = pattern->values;
    if (tensor->span == 0)
        return PTX_OK;
    return check_tensor_has_gaps(tensor) ? fill_with_gaps(tensor, pattern)
                                         : fill_solid(tensor, pattern);
}

ptx_status check_tensor_hash(const struct check_tensor *tensor, uint64_t *hash)
{
    const struct check_buffer *buffer = &tensor->buffer;
    unsigned char *window = check_resize(NULL, MIN(buffer->bytes, CHECK_WINDOW_BYTES));
    ptx_status status = PTX_OK;
    *hash = 0;
    for (size_t at = 0; at < buffer->bytes && status == PTX_OK; at += CHECK_WINDOW_BYTES) {
        size_t size = MIN(buffer->bytes - at, CHECK_WINDOW_BYTES);
        status = ptx_device_download(buffer->handle, window, buffer->data + at, size, NULL);
        if (status == PTX_OK)
            *hash = check_hash(*hash, window, size);
    }
    free(window);
    return status;
}
