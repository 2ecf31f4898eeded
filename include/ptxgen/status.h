/* Results and error messages.
 *
 * The library never prints unasked, exits or aborts. Every failure is a status, and a message
 * that names the field, its value and the rule that it broke.
 */
#ifndef PTXGEN_STATUS_H
#define PTXGEN_STATUS_H

#ifdef __cplusplus
#define PTX_API extern "C" __attribute__((visibility("default")))
#else
#define PTX_API __attribute__((visibility("default")))
#endif

typedef enum ptx_status {
    PTX_OK = 0,
    PTX_ERROR_INVALID = 1,     /* an argument breaks a documented rule or limit */
    PTX_ERROR_UNSUPPORTED = 2, /* valid, but not for this algorithm, engine, target or release */
    PTX_ERROR_NO_MEMORY = 3,   /* on the host or the device */
    PTX_ERROR_NO_DRIVER = 4,   /* no usable driver, or no device */
    PTX_ERROR_COMPILE = 5,     /* the builder or the driver's JIT refused a kernel */
    PTX_ERROR_DRIVER = 6,      /* any other driver failure */
    PTX_ERROR_IO = 7,          /* a file could not be read or written */
} ptx_status;

/* The message of this thread's latest failure, valid until its next one. Never NULL. */
PTX_API const char *ptx_last_error(void);

/* The library's version, as "major.minor.patch". */
PTX_API const char *ptx_version(void);

#endif
