target_sources(ptxgen_objects PRIVATE
  cache.c context.c device.c dump.c failure.c handle.c kernel.c launch.c loader.c module.c
  prefetch.c settings.c signature.c tensor_map.c timing.c tuning_file.c tunings.c workers.c)
