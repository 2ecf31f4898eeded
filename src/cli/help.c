/* The text of --help. docs/command.md is the longer manual. */
#include "cli/help.h"

static const char verbs[] =
    "usage: ptxgen emit|explain|check|bench conv|resize PROBLEM [OPTION...]\n"
    "       ptxgen emit|explain|check|bench --cases FILE [PROBLEM] [OPTION...]\n"
    "       ptxgen info\n"
    "\n"
    "  emit      print the PTX; needs no driver\n"
    "  explain   show what a plan takes and why; needs no driver\n"
    "  check     run, and compare with a float64 reference\n"
    "  bench     check, then time on the GPU\n"
    "  info      describe the driver, the device and the target\n"
    "\n"
    "Example:\n"
    "  ptxgen explain conv --n 32 --c 256 --in 56x56 --k 256 --filter 3 --pad 1 \\\n"
    "      --dtype f16 --layout nhwc\n";

static const char convolution[] =
    "A convolution. A SIZE is W, HxW or DxHxW; after --in, one number serves all axes.\n"
    "  --c N, --k N           input and output channels (required)\n"
    "  --in SIZE              the input's spatial size (required)\n"
    "  --filter SIZE          (required)\n"
    "  --n N                  batch (1)\n"
    "  --groups N             (1)\n"
    "  --stride SIZE          (1)\n"
    "  --dilation SIZE        (1)\n"
    "  --pad SIZE             on both sides (0); negative padding crops\n"
    "  --pad-lo SIZE, --pad-hi SIZE\n"
    "  --pad-mode MODE        zeros, reflect, replicate or circular (zeros)\n"
    "  --transposed           the transposed convolution, which takes\n"
    "  --output-padding SIZE  (0)\n"
    "  --pass PASS            fwd, or the gradient of the data, weights or bias:\n"
    "                         dgrad, wgrad, bgrad (fwd)\n"
    "  --channel-scale        multiply each output channel by a scale\n"
    "  --bias                 add a bias to each output channel\n"
    "  --bias-dtype TYPE      f32, for the scale and bias (as the output)\n"
    "  --residual             add a tensor, before the activation\n"
    "  --residual-last        with --residual: after it\n"
    "  --act NAME             none, relu, relu6, leaky_relu, hardswish, silu, gelu or\n"
    "                         gelu_tanh (none)\n"
    "  --negative-slope X     of leaky_relu (0.01)\n"

    "  --dtype TYPE           f16, bf16, f32, tf32 or f64 (f32)\n"
    "  --out-dtype TYPE       f32, for 16-bit inputs (as --dtype)\n"
    "  --layout nchw|nhwc     (nchw)\n"
    "  --alignment BYTES      of the pointers (16)\n"
    "  --x-strides NxCxHxW    in elements (dense); also --w-strides, --y-strides and\n"
    "                         --residual-strides\n"

    "  --algo NAME            force an algorithm, such as direct or implicit_gemm\n"
    "  --engine NAME          force an engine; explain lists them\n"
    "  --config N             force one of that engine's configs\n"
    "  --strict               rule out engines that spread a NaN or round differently\n"
    "  --batch-invariant      give an image the same bits in every batch\n"
    "  --specialize           compile the batch and spatial sizes in\n"
    "  --workspace-limit BYTES\n"
    "  --family TEXT, --name TEXT   labels\n";

static const char resize[] =
    "A resize. It also takes --n, --c, --in, --dtype, --layout, --alignment, --x-strides,\n"
    "--y-strides, --engine, --config, --specialize and the labels.\n"
    "  --out SIZE             the output's spatial size, and/or\n"
    "  --scale 1.5x2          the scale of every axis, or of each\n"
    "  --mode MODE            nearest, linear or cubic (nearest)\n"
    "  --coordinates NAME     asymmetric, half_pixel, pytorch_half_pixel or align_corners\n"
    "                         (asymmetric for nearest, else half_pixel)\n"
    "  --rounding NAME        floor, ceil, round_prefer_floor or round_prefer_ceil (floor)\n"
    "  --cubic-a NUMBER       the cubic filter's coefficient (-0.75)\n"
    "  --antialias            widen the filter along axes that shrink\n"
    "  --torch-indices        nearest: find the inputs in f32, as PyTorch does\n"
    "  --pass fwd|dgrad       dgrad is the gradient (fwd)\n";

static const char options[] =
    "Options:\n"
    "  --cases FILE           a table of problems, split by tabs, commas or semicolons.\n"
    "                         Columns are named as above (pad_lo); options supply the rest\n"
    "  --select COLUMN=VALUE[,VALUE]   only the rows that match; may be repeated\n"
    "  --shard I/N            only every Nth of those rows, with I from 0 to N - 1\n"
    "  --sm N                 the SM version to generate for (the device's, else 90)\n"
    "  --dir DIR              emit: write NAME.ptx for each kernel, with its launch\n"
    "  --all                  check, bench: the best config of every engine that applies\n"
    "  --all-configs          check, bench: every config of every engine that applies\n"
    "  --seed N               check, bench: other random data\n"
    "  --integers             check: use small integers, and demand exact results\n"
    "  --in-place             check, bench: with --residual, let it be the output itself\n"
    "  --no-guards            check: leave the bounds to a memory checker\n"
    "  --help, --version\n"
    "\n"
    "Environment:\n"
    "  PTXGEN_DRIVER=sim      run on the CPU simulator\n"
    "  PTXGEN_SIM_SM=N        the SM version that it plays (90)\n"
    "  PTXGEN_DUMP=DIR        write each kernel's PTX there before it is loaded\n"
    "  PTXGEN_LOG=1           log choices and compiles\n"
    "\n"
    "Exit status: 0 done, 1 a check or the device failed, 2 bad input.\n";

void print_help(FILE *out)
{
    fprintf(out, "%s\n%s\n%s\n%s", verbs, convolution, resize, options);
}
