/* Declares the instruction table as C sees it, and the cache of decoded instructions. */
#pragma once

#include "behaviours.gen.h"
#include "state.h"

typedef enum { KIND_M, KIND_A, KIND_UNSIGNED, KIND_SIGNED, KIND_HIGH } OperandKind;

typedef struct {
    uint8_t kind, words, reads, writes;
    uint8_t width;
    uint8_t bits[20]; /* positions in the word, the value's lowest bit first */
} OperandInfo;

enum {
    TRAIT_AUX = 1,
    TRAIT_WORKER = 2,
    TRAIT_SUPERVISOR = 4,
    TRAIT_CONTROL = 8,
    TRAIT_SYSTEM = 16,
    TRAIT_SOLO = 32,
    TRAIT_FLOAT = 64,
    TRAIT_ACC = 128,
    TRAIT_WEIGHTS = 256,
    TRAIT_QUICK_ON_ZERO = 512,
    TRAIT_LATE_OVERFLOW = 1024,
    TRAIT_FORKS = 2048, /* a conditional branch */
    TRAIT_PURE = 4096   /* it changes only its operands, and cannot fault */
};

typedef struct {
    uint32_t mask, match;
    uint16_t traits;
    uint8_t does; /* the behaviour of a system form */
    uint8_t since, turns, gap, first_access_bytes, operand_count, widest_immediate;
    OperandInfo operands[MAX_OPERANDS];
} FormInfo;

extern const FormInfo ipu_forms[];

/* Decodes `op` as the group's leading lane holds it. */
void ipu_decode(Gang *gang, Op *op);

/* Keeps fast-path data accesses out of every bank up to the one that holds this address. */
void ipu_note_fetch(Gang *gang, uint32_t address);

void ipu_invalidate_decoded(Gang *gang, uint32_t address, uint32_t size);

/* Every write to memory that bypasses the fast path must call this. */
INLINE void note_write(Gang *gang, uint32_t address, uint32_t size) {
    if (address < gang->data_base)
        ipu_invalidate_decoded(gang, address, size);
}
