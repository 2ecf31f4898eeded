/* A handle's tuning results: for each problem on its GPU, a choice. Both are text whose meaning is
 * the planner's. All but opening and closing is thread-safe. */
#ifndef PTXGEN_DRIVER_TUNINGS_H
#define PTXGEN_DRIVER_TUNINGS_H

#include <ptxgen/handle.h>

#include <stdbool.h>

struct tunings;

/* Reads the file, unless the path is empty. Close the result even after a failure. */
ptx_status tunings_open(const char *path, const char *device_name, const ptx_target *target,
                        struct tunings **tunings);
void tunings_close(struct tunings *tunings);

struct tunings *handle_tunings(const ptx_handle *handle);

bool tunings_are_empty(struct tunings *tunings);

/* Copies as much of the choice as fits. */
bool tunings_find(struct tunings *tunings, const char *problem, char *choice, size_t size);

/* Fails as tunings_record would fail to save. */
ptx_status tunings_check_file(const struct tunings *tunings);

/* The remark is for people who read the file. */
ptx_status tunings_record(struct tunings *tunings, const char *problem, const char *choice,
                          const char *remark);

#endif
