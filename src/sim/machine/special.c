/* The names and values of special registers. A register's number is 3 * source + axis. */
#include "special.h"

#include "machine.h"

#include <string.h>

typedef enum {
    TID,
    NTID,
    CTAID,
    NCTAID,
    LANEID,
    WARPID,
    CLUSTERID,
    NCLUSTERID,
    CLUSTER_CTAID,
    CLUSTER_NCTAID,
    CLUSTER_CTARANK,
    CLUSTER_NCTARANK,
    SOURCES,
} Source;

/* A name that ends in a dot takes an axis. */
static const char *const names[SOURCES] = {
    "%tid.",           "%ntid.",           "%ctaid.",          "%nctaid.",
    "%laneid",         "%warpid",          "%clusterid.",      "%nclusterid.",
    "%cluster_ctaid.", "%cluster_nctaid.", "%cluster_ctarank", "%cluster_nctarank",
};

int special_named(const char *name, size_t length)
{
    for (int source = 0; source < SOURCES; source++) {
        size_t stem = strlen(names[source]);
        bool has_axis = names[source][stem - 1] == '.';
        if (length != stem + has_axis || memcmp(name, names[source], stem) != 0)
            continue;
        int axis = has_axis ? name[stem] - 'x' : 0;
        return axis >= 0 && axis < 3 ? 3 * source + axis : -1;
    }
    return -1;
}

int special_least_sm(int special)
{
    return special / 3 >= CLUSTERID ? 90 : 0;
}

static Dim3 value_in_first_lane(const Warp *w, Source source)
{
    const Launch *launch = w->cluster->launch;
    switch (source) {
    case TID:
        return unflatten(w->index * WARP_SIZE, launch->block);
    case NTID:
        return launch->block;
    case CTAID:
        return w->block->id;
    case NCTAID:
        return launch->grid;
    case WARPID:
        return (Dim3){w->index};
    case CLUSTERID:
        return w->cluster->id;
    case NCLUSTERID:
        return clusters_in_grid(launch);
    case CLUSTER_CTAID:
        return unflatten(w->block->rank, launch->cluster);
    case CLUSTER_NCTAID:
        return launch->cluster;
    case CLUSTER_CTARANK:
        return (Dim3){w->block->rank};
    case CLUSTER_NCTARANK:
        return (Dim3){w->cluster->block_count};
    default:
        return (Dim3){0};
    }
}

static Dim3 next_thread(Dim3 id, Dim3 block)
{
    if (id.x + 1 < block.x)
        return (Dim3){id.x + 1, id.y, id.z};
    return id.y + 1 < block.y ? (Dim3){0, id.y + 1, id.z} : (Dim3){0, 0, id.z + 1};
}

void special_fill(const Warp *w, int special, uint32_t row[WARP_SIZE])
{
    Source source = (Source)(special / 3);
    int axis = special % 3;
    Dim3 value = value_in_first_lane(w, source), block = w->cluster->launch->block;
    EACH_LANE (lane) {
        row[lane] = axis == 0 ? value.x : axis == 1 ? value.y : value.z;
        if (source == TID)
            value = next_thread(value, block);
        value.x += source == LANEID;
    }
}
