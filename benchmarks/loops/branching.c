/* Runs one algorithm for every worker of every tile, in the arrays of a file, and prints the least
 * CPU time of a few runs. The file holds a, b, the first contents of the result, and the result.
 *
 * Usage: branching FILE NAME TILES N A_BYTES B_BYTES, where the bytes are those of one tile. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "branching.h"

enum { WORKERS = 6, RUNS = 2 };

typedef void Tile(const void *a, const void *b, void *out, int n);

#define DEFINE_TILE(name, A, B, Out, a_step, b_step)                                               \
    static void name##_tile(const void *a, const void *b, void *out, int n) {                      \
        for (int at = 0; at < WORKERS * n; at += n)                                                \
            name((const A *)a + a_step * at, (const B *)b + b_step * at, (Out *)out + at, n);      \
    }
EACH_ALGORITHM(DEFINE_TILE)

static Tile *tile_named(const char *wanted) {
#define MATCH(name, ...)                                                                           \
    if (!strcmp(wanted, #name))                                                                    \
        return name##_tile;
    EACH_ALGORITHM(MATCH)
    exit(2);
}

int main(int count, char **arguments) {
    Tile *run = tile_named(arguments[2]);
    long tiles = atol(arguments[3]), n = atol(arguments[4]), out_bytes = 4 * WORKERS * n;
    long a_bytes = atol(arguments[5]), b_bytes = atol(arguments[6]);
    char *a = mmap(NULL, tiles * (a_bytes + b_bytes + 2 * out_bytes), PROT_READ | PROT_WRITE,
                   MAP_SHARED, open(arguments[1], O_RDWR), 0);
    char *b = a + tiles * a_bytes, *first = b + tiles * b_bytes, *out = first + tiles * out_bytes;
    double least = 1e9;
    for (int attempt = 0; attempt < RUNS; attempt++) {
        clock_t start = clock();
        memcpy(out, first, tiles * out_bytes);
        for (long tile = 0; tile < tiles; tile++)
            run(a + tile * a_bytes, b + tile * b_bytes, out + tile * out_bytes, (int)n);
        double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
        least = seconds < least ? seconds : least;
    }
    printf("%f\n", least);
}
