/* Everything in the library. The simulator's controls, in sim.h, belong to a library of its own. */
#ifndef PTXGEN_PTXGEN_H
#define PTXGEN_PTXGEN_H

#include <ptxgen/builder.h>
#include <ptxgen/conv.h>
#include <ptxgen/device.h>
#include <ptxgen/handle.h>
#include <ptxgen/kernel.h>
#include <ptxgen/plan.h>
#include <ptxgen/resize.h>
#include <ptxgen/status.h>
#include <ptxgen/tensor_core.h>
#include <ptxgen/types.h>

#endif
