/* Random A64 programs, and random runs of them as ETMv4 or ETE packets in random encodings. */
#ifndef TESTS_SUPPORT_ETM_RANDOM_H
#define TESTS_SUPPORT_ETM_RANDOM_H

#include "base/buffer.h"

#define ETM_PROGRAM_WORDS 1024
/* It straddles a multiple of 4 GiB, so that every size of address is needed. */
#define ETM_PROGRAM_ADDRESS UINT64_C(0x7ffffff800)

/* Advances `state`, which may start as any number. */
uint32_t etm_random(uint64_t *state, uint32_t below);
void etm_random_program(uint64_t seed, uint32_t program[ETM_PROGRAM_WORDS]);
/* Appends about `size` bytes of trace for a unit with those etm_feature bits. Returns how many
 * instructions it shows. */
uint64_t etm_random_trace(uint64_t seed, const uint32_t program[ETM_PROGRAM_WORDS],
                          unsigned features, size_t size, struct buffer *out);

#endif
