/* Stands in for libFuzzer in ordinary builds: gives a target each file that is named. */
#include "fuzz/fuzz.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    static uint8_t data[1 << 16];
    PROMISE(argc > 1);
    for (int i = 1; i < argc; i++) {
        FILE *file = fopen(argv[i], "rb");
        PROMISE(file);
        size_t size = fread(data, 1, sizeof data, file);
        PROMISE(feof(file) && fclose(file) == 0);
        LLVMFuzzerTestOneInput(data, size);
    }
    return 0;
}
