#include "ops/conv/invariance.h"

#include "base/util.h"

/* One that takes tens of microseconds. Larger ones then lose little, and smaller ones no more. */
static int64_t typical_batch(const struct conv_problem *p)
{
    enum { BYTES = 120 << 20, FLOPS_IN_BYTE = 1024, FEWEST = 2, MOST = 256 };
    struct conv_problem image = *p;
    image.x.extent[AXIS_N] = image.y.extent[AXIS_N] = 1;
    int size = ptx_type_size(p->math);
    double bytes = (double)(view_bytes(&image.x) + view_bytes(&image.y)) +
                   conv_flops(&image) * size * size / FLOPS_IN_BYTE;
    return min64(max64((int64_t)(BYTES / bytes), FEWEST), MOST);
}

struct conv_problem with_typical_batch(const struct conv_problem *p)
{
    struct conv_problem typical = *p;
    typical.x.extent[AXIS_N] = typical.y.extent[AXIS_N] = typical_batch(p);
    return typical;
}

/* A config that suits the typical batch serves every smaller one, and the larger ones that its
 * engine takes. */
const char *list_settled(const struct search *s, const struct pick *settled,
                         struct choices *choices)
{
    const char *needs = list_engine(s, settled->engine, choices);
    if (settled->engine->invariance != INVARIANT_CONFIG)
        return needs;
    double microseconds = (choices->count ? choices->best : &settled->choice)->microseconds;
    choices->count = choices->count || s->p->y.extent[AXIS_N] <= typical_batch(s->p);
    choices->best[0] = settled->choice;
    choices->best[0].microseconds = microseconds;
    return needs;
}
