/* Sets up a chip's gangs, and picks the builds of the engine that suit the host. */
#include "engine.h"
#include "scratch.h"

#ifdef HAS_X86_ENGINES
#include <cpuid.h>
#endif

extern const Engine ipu_lane_baseline, ipu_lane_avx2, ipu_lane_watched;
extern const Engine ipu_gang_baseline, ipu_gang_avx2, ipu_gang_avx512, ipu_gang_watched;

int ipu_best_instruction_set(void) {
#ifdef HAS_X86_ENGINES
    unsigned a, b, features, d;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2") && __get_cpuid(1, &a, &b, &features, &d) &&
        features & bit_F16C) {
        bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
        return has_avx512 ? SET_AVX512 : SET_AVX2;
    }
#endif
    return SET_BASELINE;
}

const Engine *ipu_gang_engine(const Chip *chip) {
#ifdef HAS_X86_ENGINES
    if (chip->instruction_set != SET_BASELINE)
        return chip->instruction_set == SET_AVX512 ? &ipu_gang_avx512 : &ipu_gang_avx2;
#endif
    return &ipu_gang_baseline;
}

const Engine *ipu_engine_for(const Chip *chip, int lanes) {
    if (chip->watch)
        return lanes > 1 ? &ipu_gang_watched : &ipu_lane_watched;
    if (lanes > 1)
        return ipu_gang_engine(chip);
#ifdef HAS_X86_ENGINES
    if (chip->instruction_set != SET_BASELINE)
        return &ipu_lane_avx2;
#endif
    return &ipu_lane_baseline;
}

int64_t ipu_gang_bytes(void) { return sizeof(Gang); }
int64_t ipu_scratch_bytes(void) { return sizeof(Scratch); }

int64_t ipu_decoded_bytes(const Chip *chip) {
    return ((chip->interleaved_base - chip->memory_base) / 4 + 2) * (int64_t)sizeof(Op);
}

void ipu_prepare(Chip *chip) {
    for (int64_t index = 0; index < chip->gangs; index++) {
        Gang *gang = gang_of(chip, index);
        gang->chip = chip;
        gang->first_tile = index * GANG_LANES;
        int64_t tiles = chip->tiles - gang->first_tile;
        gang->present = tiles < GANG_LANES ? (1u << tiles) - 1 : ~0u;
        gang->memory_base = gang->data_base = chip->memory_base;
        gang->data_bytes = chip->memory_end - chip->memory_base;
        gang->interleaved_base = chip->interleaved_base;
        gang->sram = chip->sram + gang->first_tile * (gang->data_bytes / 4);
        gang->ops = (Op *)(chip->decoded + index * ipu_decoded_bytes(chip));
    }
}

#define CAUSE(name, cause, text) cause,
#define TEXT(name, cause, text) text,

const char *ipu_reason_cause(int reason) {
    static const char *const causes[] = {EACH_REASON(CAUSE)};
    return reason >= 0 && reason < REASONS ? causes[reason] : NULL;
}

const char *ipu_reason_text(int reason) {
    static const char *const texts[] = {EACH_REASON(TEXT)};
    return reason >= 0 && reason < REASONS ? texts[reason] : NULL;
}

int64_t ipu_claim(int64_t *counter) { return __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED); }
