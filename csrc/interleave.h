/* Carries words between the host's layout, a buffer for each tile, and a gang's. */
#pragma once

#include "lanes.h"

#if VECTOR == 16
#define ZIP(n) n, n + 16, n + 1, n + 17, n + 2, n + 18, n + 3, n + 19, ZIP_REST(n)
#define ZIP_REST(n) n + 4, n + 20, n + 5, n + 21, n + 6, n + 22, n + 7, n + 23
#elif VECTOR == 8
#define ZIP(n) n, n + 8, n + 1, n + 9, n + 2, n + 10, n + 3, n + 11
#else
#define ZIP(n) n, n + 4, n + 1, n + 5
#endif

#ifdef __clang__
#define ZIPPED(a, b, first) __builtin_shufflevector(a, b, ZIP(first))
#else
#define ZIPPED(a, b, first) __builtin_shuffle(a, b, (Vec){ZIP(first)})
#endif

/* A perfect shuffle, repeated once for each bit of an index, swaps rows with columns. */
INLINE void transpose(Vec block[VECTOR]) {
    UNROLLED
    for (int round = 1; round < VECTOR; round *= 2) {
        Vec next[VECTOR];
        UNROLLED
        for (int row = 0; row < VECTOR / 2; row++) {
            next[2 * row] = ZIPPED(block[row], block[row + VECTOR / 2], 0);
            next[2 * row + 1] = ZIPPED(block[row], block[row + VECTOR / 2], VECTOR / 2);
        }
        UNROLLED
        for (int row = 0; row < VECTOR; row++) {
            block[row] = next[row];
        }
    }
}

INLINE LaneMask lanes_from(LaneMask lanes, int first) {
    return lanes >> first & ((1u << VECTOR) - 1);
}

INLINE void store_lanes(uint32_t *to, Vec value, LaneMask lanes) {
    store(to, likely(lanes == lanes_from(~0u, 0)) ? value
                                                  : choose(mask_from(lanes, 0), value, load(to)));
}

/* For a few lanes, transposing whole blocks costs more than it saves. */
INLINE size_t words_in_blocks(size_t words, LaneMask lanes) {
    return __builtin_popcount(lanes) < 4 ? 0 : words - words % VECTOR;
}

/* A few lanes go some way before the next few start: buffers a power of two apart compete for one
 * set of the host's cache, and 32 of them would evict each other's half-used lines. */
#define EACH_BLOCK(word, first, words)                                                             \
    for (size_t stripe = 0; stripe < words; stripe += STRIPE_WORDS)                                \
        for (int first = 0; first < LANES; first += VECTOR)                                        \
            for (size_t word = stripe; word < stripe + STRIPE_WORDS && word < words; word += VECTOR)

enum { STRIPE_WORDS = 128 };

/* The host's own prefetcher follows neither 32 streams at once nor one across pages. */
INLINE void prefetch_ahead_of(const uint32_t *row, const uint8_t *buffer) {
    __builtin_prefetch(row + STRIPE_WORDS * GANG_LANES);
    __builtin_prefetch(buffer + 4 * STRIPE_WORDS);
}

static void write_rows(Row *rows, size_t words, const uint8_t *const from[], LaneMask lanes) {
    size_t blocked = words_in_blocks(words, lanes);
    EACH_BLOCK (word, first, blocked) {
        LaneMask chosen = lanes_from(lanes, first);
        Vec block[VECTOR];
        UNROLLED
        for (int lane = 0; lane < VECTOR; lane++) {
            block[lane] = splat(0);
            if (likely(chosen >> lane & 1)) {
                memcpy(&block[lane], from[first + lane] + 4 * word, sizeof(Vec));
                prefetch_ahead_of(rows[word + lane] + first, from[first + lane] + 4 * word);
            }
        }
        transpose(block);
        UNROLLED
        for (int row = 0; row < VECTOR; row++) {
            store_lanes(rows[word + row] + first, block[row], chosen);
        }
    }
    EACH_LANE_OF (lane, lanes) {
        for (size_t word = blocked; word < words; word++)
            memcpy(&rows[word][lane], from[lane] + 4 * word, 4);
    }
}

static void read_rows(const Row *rows, size_t words, uint8_t *const to[], LaneMask lanes) {
    size_t blocked = words_in_blocks(words, lanes);
    EACH_BLOCK (word, first, blocked) {
        Vec block[VECTOR];
        UNROLLED
        for (int row = 0; row < VECTOR; row++) {
            block[row] = load(rows[word + row] + first);
        }
        transpose(block);
        UNROLLED
        for (int lane = 0; lane < VECTOR; lane++) {
            if (likely(lanes >> (first + lane) & 1)) {
                memcpy(to[first + lane] + 4 * word, &block[lane], sizeof(Vec));
                prefetch_ahead_of(rows[word + lane] + first, to[first + lane] + 4 * word);
            }
        }
    }
    EACH_LANE_OF (lane, lanes) {
        for (size_t word = blocked; word < words; word++)
            memcpy(to[lane] + 4 * word, &rows[word][lane], 4);
    }
}

/* Lanes whose sources lie in one host vector share a load and a shuffle. */
typedef struct {
    Vec indices, mask;
    const uint32_t *from;
} Permutation;

INLINE Vec permute(Vec values, Vec indices) {
#if VECTOR == 16
    return (Vec)_mm512_permutexvar_epi32((__m512i)indices, (__m512i)values);
#elif VECTOR == 8
    return (Vec)_mm256_permutevar8x32_epi32((__m256i)values, (__m256i)indices);
#else
    return (Vec){values[indices[0]], values[indices[1]], values[indices[2]], values[indices[3]]};
#endif
}

static int find_permutations(Permutation permutations[], const uint32_t *const from[],
                             LaneMask lanes) {
    int count = 0;
    EACH_LANE_OF (lane, lanes) {
        uint32_t index = (uintptr_t)from[lane] / 4 % VECTOR;
        int at = count - 1;
        while (at >= 0 && permutations[at].from != from[lane] - index)
            at--;
        if (at < 0)
            permutations[at = count++] = (Permutation){.from = from[lane] - index};
        Vec bit = mask_from(1u << lane, 0);
        permutations[at].indices |= bit & index;
        permutations[at].mask |= bit;
    }
    return count;
}

static void move_rows(Row *to, size_t words, const uint32_t *const from[], LaneMask lanes) {
    if (words < 4 || !words_in_blocks(VECTOR, lanes)) {
        EACH_LANE_OF (lane, lanes) {
            for (size_t word = 0; word < words; word++)
                to[word][lane] = from[lane][word * GANG_LANES];
        }
        return;
    }
    enum { VECTORS = LANES / VECTOR };
    Permutation permutations[VECTORS][VECTOR];
    int counts[VECTORS];
    for (int vector = 0; vector < VECTORS; vector++)
        counts[vector] = find_permutations(permutations[vector], from + vector * VECTOR,
                                           lanes_from(lanes, vector * VECTOR));
    for (size_t word = 0; word < words; word++)
        for (int vector = 0; vector < VECTORS; vector++) {
            Vec value = splat(0);
            for (const Permutation *at = permutations[vector];
                 at < permutations[vector] + counts[vector]; at++)
                value |= permute(load(at->from + word * GANG_LANES), at->indices) & at->mask;
            if (counts[vector])
                store_lanes(to[word] + vector * VECTOR, value, lanes_from(lanes, vector * VECTOR));
        }
}
