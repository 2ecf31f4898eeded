/* Holds PTX text to NVIDIA's assembler, which needs a toolkit but no GPU. */
#ifndef PTXGEN_TESTS_SUPPORT_PTXAS_H
#define PTXGEN_TESTS_SUPPORT_PTXAS_H

#include <stdbool.h>

bool ptxas_is_installed(void);

/* Exits with the status that ctest shows as a skip, unless it is installed. */
void ptxas_require(void);

/* Whether the text assembles for its own target with no warning, spill or note of lost speed; if
 * not, prints the log. A target that is newer than the toolkit passes, with a message. */
bool ptxas_accepts(const char *text);

#endif
