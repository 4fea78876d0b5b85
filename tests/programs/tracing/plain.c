/* A program that never touches ROCm. It copies its input to its output, and exits with 7. */
#include <stdio.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) printf("[%s]", argv[i]);
    for (int byte; (byte = getchar()) != EOF;) putchar(byte);
    fputs("its own complaint\n", stderr);
    return 7;
}
