/* Lists every way in which a tile can fault, with its name, the exception, and what users read. */
#pragma once

/* clang-format off */
#define EACH_REASON(X) \
    X(NONE, "none", "no fault") \
    X(UNMAPPED, "invalid_addr", "the address is outside tile memory") \
    X(MISALIGNED, "invalid_addr", "the address is not a multiple of the access size") \
    X(NOT_INTERLEAVED, "invalid_addr", "this load needs an address in interleaved memory") \
    X(BANK_CLASH, "conflict", "two addresses of this instruction lie in one memory bank") \
    X(FETCH_CLASH, "conflict", "the address lies in the memory bank that this code is fetched from") \
    X(FP_INVALID, "fp", "invalid floating-point operation, with its trap enabled") \
    X(FP_DIVIDE, "fp", "floating-point division by zero, with its trap enabled") \
    X(FP_OVERFLOW, "fp", "floating-point overflow, with its trap enabled") \
    X(WRITTEN_TWICE, "invalid_op", "the instruction writes one register twice") \
    X(NO_SUCH_CSR, "invalid_op", "there is no control register of that number") \
    X(NO_SUCH_WEIGHT, "invalid_op", "the weight register does not exist, or is odd in a 128-bit load") \
    X(REPEAT_MISPLACED, "invalid_op", "the rpt body is not 8-byte aligned, or not all in executable memory") \
    X(LAUNCH_ENTRY, "invalid_op", "the workers' entry point is misaligned or not executable") \
    X(LAUNCH_STATE, "invalid_op", "the workers' vertex state is not 4-byte aligned") \
    X(BRANCH_TARGET, "invalid_pc", "the branch target is misaligned or not executable") \
    X(FETCH_OUTSIDE, "invalid_pc", "execution has left executable memory") \
    X(UNDEFINED, "invalid_instr", "the word is no instruction that is public for this chip") \
    X(MALFORMED_BUNDLE, "invalid_instr", "a bundle is a main then an aux instruction, both with bit 31 set") \
    X(BUNDLE_WRITES_TWICE, "invalid_instr", "both halves of the bundle write one register") \
    X(WORKER_ONLY, "invalid_instr", "the supervisor cannot issue a worker's instruction or a bundle") \
    X(SUPERVISOR_ONLY, "invalid_instr", "a worker cannot issue a supervisor's instruction") \
    X(IN_REPEAT, "invalid_instr", "a rpt body holds only bundles, with no control or system instruction") \
    X(WORKERS_ACTIVE, "invalid_instr", "runall while a worker is still active; sync first") \
    X(SENDPICP_MISPLACED, "invalid_instr", "sendpicp must start at a multiple of 8 bytes") \
    X(OUTSIDE_EXCHANGE, "exchange", "no exchange is under way: sync 3 starts one, and the first load, store or launch after its instructions ends it") \
    X(WORKERS_IN_EXCHANGE, "unsupported", "whether workers may run during an exchange is not public, so it is not simulated; sync 0 first") \
    X(WIDE_EXCHANGE, "unsupported", "this operand asks for 64-bit transfers, which are not simulated") \
    X(EXCHANGE_TOO_LONG, "unsupported", "the exchange is past its limit of 16 million sends and controls, or a billion words; look for an endless loop") \
    X(TRAP_EVEN, "pbrk0", "the code executed a trap") \
    X(TRAP_ODD, "pbrk1", "the code executed a trap") \
    X(LATER_ARCHITECTURE, "invalid_instr", "this instruction needs a later architecture than the target's") \
    X(PRIVATE_CSR, "unsupported", "what this control register does is not public, so it is not simulated") \
    X(FINDING, "sanitizer", "the sanitizer has a finding")
/* clang-format on */

#define REASON_NAME(name, cause, text) REASON_##name,
typedef enum { EACH_REASON(REASON_NAME) REASONS } Reason;
#undef REASON_NAME
