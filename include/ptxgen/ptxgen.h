/* Everything in the library. The simulator's controls, in sim.h, belong to a library of its own.
 *
 * Unless a function says otherwise:
 * - It copies what it needs of its arguments, which need last only as long as the call.
 * - If it fails, ptx_last_error says why, and the handle, kernel, plan or text that it was to give
 *   is NULL.
 *
 * Later releases keep every name, value and field, and may add more:
 * - A struct that starts with struct_size may grow at its end; others keep their size. Start one
 *   that the library reads from its initialiser, after which a zero is taken literally. An older
 *   library refuses it if a field that it lacks is not zero.
 * - Enumerations and flags may gain values.
 * - Messages, the names of engines and kernels, config numbers and generated text may change.
 */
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
