target_sources(ptxgen_objects PRIVATE
  plan/choice.c plan/fields.c plan/launcher.c plan/plan.c plan/ranking.c plan/step.c plan/view.c
  plan/prepared.c
  conv/conv.c conv/engines.c conv/epilogue.c conv/geometry.c conv/problem.c
  resize/estimate.c resize/gather.c resize/gather_engine.c resize/problem.c resize/resize.c
  resize/sampler.c resize/strip.c resize/strip_engine.c
  general/general.c
  thin/cost.c thin/engine.c thin/job.c thin/kernel.c thin/layout.c thin/tables.c
  cooperative/cost.c cooperative/engine.c cooperative/fma.c cooperative/kernel.c
  cooperative/loader.c cooperative/matrix.c cooperative/matrix_view.c cooperative/mma.c
  cooperative/split.c cooperative/tile.c cooperative/writer.c
  fft/butterfly.c fft/cost.c fft/dense.c fft/depthwise.c fft/search.c fft/spectra.c fft/tiles.c
  fft/transform.c
  im2col/engine.c im2col/unfold.c
  gemm/split_engine.c gemm/split_kernel.c
  winograd/engine.c winograd/kernels.c winograd/transform.c
  stage/box_copy.c stage/box_layout.c stage/repack.c stage/ragged.c stage/stream.c
  depthwise/banded.c depthwise/frame.c depthwise/frame_engine.c depthwise/tiled.c
  depthwise/window.c depthwise/window_engine.c
  gemm/filter_ring.c gemm/flat_pixels.c gemm/patch_engine.c gemm/patch_kernel.c gemm/patch_loader.c gemm/products.c
  gemm/ring.c gemm/tma_operands.c gemm/wgmma_common.c gemm/wgmma_engine.c gemm/wgmma_kernel.c
  gemm/writer.c gemm/writer_drains.c)
