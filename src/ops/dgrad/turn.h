/* Turning a filter round for the data gradient: inputs and outputs change places within each group,
 * and each phase gets its own taps, last first. */
#ifndef PTXGEN_OPS_DGRAD_TURN_H
#define PTXGEN_OPS_DGRAD_TURN_H

#include "ops/conv/problem.h"

/* The filter of one phase as a view of w itself, if strides can express it. */
bool turn_in_place(const struct conv_problem *p, const int phase[AXES], struct view *filter);

/* The rest is about a copy in the workspace, with channels last. It has a filter for each phase, or
 * one whose outputs in a group are those of all the phases, with zeros for the taps they lack. */
enum turned_form { TURNED_APART, TURNED_MERGED };

enum { MAX_TURNED_BYTES = 1 << 30 };

/* Filters that are apart each start at a multiple of this many elements. */
enum { TURNED_PHASE_UNIT = 8 };

int64_t turned_bytes(const struct conv_problem *p);
double turn_us(const struct conv_problem *p, const ptx_target *target);

struct view turned_phase(const struct conv_problem *p, const int phase[AXES], struct place copy);
struct view turned_merged(const struct conv_problem *p, struct place copy);

struct place append_turn(const struct conv_problem *p, enum turned_form form,
                         struct recipe *recipe);

#endif
