/* Prints the single-precision fused multiply-adds that one host core does in a second. */
#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
enum { WIDTH = 16 };
#elif defined(__AVX__)
enum { WIDTH = 8 };
#else
enum { WIDTH = 4 };
#endif

enum { CHAINS = 12, PASSES = 20000000 };

typedef float Vector __attribute__((vector_size(4 * WIDTH)));

int main(int count, char **arguments) {
    Vector sums[CHAINS], half = (Vector){0} + 0.5f * (float)count;
    for (int chain = 0; chain < CHAINS; chain++)
        sums[chain] = half * (float)chain;
    clock_t start = clock();
    for (int pass = 0; pass < PASSES; pass++) {
#pragma GCC unroll 12
        for (int chain = 0; chain < CHAINS; chain++)
            sums[chain] = sums[chain] * half + half;
    }
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC, total = 0;
    for (int chain = 0; chain < CHAINS; chain++)
        total += sums[chain][0];
    printf("%g\n", (double)PASSES * CHAINS * WIDTH / seconds);
    return total == 0;
}
