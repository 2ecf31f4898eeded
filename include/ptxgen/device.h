/* Device memory, streams and timing, so that a program needs no cuda.h.
 *
 * Device pointers and streams are `void *`. A framework passes its own, and needs nothing from
 * this header. A NULL stream is the default one. All calls are thread-safe.
 */
#ifndef PTXGEN_DEVICE_H
#define PTXGEN_DEVICE_H

#include <ptxgen/handle.h>

/* Aligned to 256 bytes. Zero bytes give NULL, which ptx_device_free ignores. */
PTX_API ptx_status ptx_device_alloc(ptx_handle *handle, size_t bytes, void **pointer);
PTX_API ptx_status ptx_device_free(ptx_handle *handle, void *pointer);

/* Lets kernels address the caller's own host memory, on the simulator as on a GPU. */
PTX_API ptx_status ptx_host_register(ptx_handle *handle, void *host, size_t bytes);
PTX_API ptx_status ptx_host_unregister(ptx_handle *handle, void *host);

/* These two follow the stream's earlier work, and return once the copy is done. */
PTX_API ptx_status ptx_device_upload(ptx_handle *handle, void *to, const void *host, size_t bytes,
                                     void *stream);
PTX_API ptx_status ptx_device_download(ptx_handle *handle, void *host, const void *from,
                                       size_t bytes, void *stream);

/* These two only queue their work. */
PTX_API ptx_status ptx_device_copy(ptx_handle *handle, void *to, const void *from, size_t bytes,
                                   void *stream);
PTX_API ptx_status ptx_device_fill(ptx_handle *handle, void *to, uint8_t byte, size_t bytes,
                                   void *stream);

/* A stream that does not synchronise with the default one. */
PTX_API ptx_status ptx_stream_create(ptx_handle *handle, void **stream);
PTX_API ptx_status ptx_stream_destroy(ptx_handle *handle, void *stream);
PTX_API ptx_status ptx_stream_synchronize(ptx_handle *handle, void *stream);

/* Queues call number `index` on `stream`, without synchronising or allocating. */
typedef ptx_status (*ptx_timed_fn)(void *user, int index, void *stream);

/* Captures `calls` calls in one CUDA graph, replays it several times, and gives the median
 * microseconds a call. Host time is thus left out. Refuses the simulator. */
PTX_API ptx_status ptx_device_time(ptx_handle *handle, ptx_timed_fn call, void *user, int calls,
                                   double *microseconds);

#endif
