/* The three kernels round the product of the dense FFT engine. Each takes a tile_spec, and its
 * spectra in the buffer "spectra".
 *
 * A real filter's spectrum at -f is the conjugate of that at f, so only half of it is kept, and a
 * tile's other half goes through the product conjugated, as a second pixel. Frequencies lie half a
 * bin off the usual ones. Then none is its own opposite, and the opposite of entry i of a spectrum
 * is entry i from the end. Windows that wrap round change their sign, which does no harm.
 */
#ifndef PTXGEN_OPS_FFT_SPECTRA_H
#define PTXGEN_OPS_FFT_SPECTRA_H

#include "ops/fft/tiles.h"

/* A slice is "slice" of the "group_outputs" of each group from "first_output" on, "outputs" in all.
 * A chunk is the pairs of tiles from "first_pair" on, in "channels" channels. */
generator_fn generate_filter_spectra; /* of a slice */
generator_fn generate_input_spectra;  /* of a chunk */
generator_fn generate_output_tiles;   /* of both */

#endif
