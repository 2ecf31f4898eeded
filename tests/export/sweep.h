/* Tests whose state points to the ptx_language of a runner that has been started. */
#ifndef PTXGEN_TESTS_EXPORT_SWEEP_H
#define PTXGEN_TESTS_EXPORT_SWEEP_H

void convolutions_match_the_reference(void **state);
void resizes_match_the_reference(void **state);

#endif
