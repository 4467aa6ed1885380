/* Decodes ETMv4 and ETE over a fixed random program, and holds the tuned loop equal to OpenCSD. The
 * first byte chooses the unit's features. It needs no seeds. */
#include "tests/fuzz/library_leaks.h"
#include "tests/support/etm_compare.h"
#include "tests/support/etm_random.h"

#include <stdio.h>

#define WITH_SPECULATION 64
#define WITH_GOOD_START 128

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static uint32_t program[ETM_PROGRAM_WORDS];
    if (!program[0])
        etm_random_program(1, program);
    struct cursor input = cursor_of(bytes, size);
    unsigned features = cursor_u8(&input);
    struct trace_unit unit = etm_unit_with(features);
    unit.registers[TRCIDR8] = features & WITH_SPECULATION ? 8 : 0;
    struct buffer trace = {0};
    if (features & WITH_GOOD_START)
        etm_random_trace(1, program, features, 0, &trace);
    buffer_append(&trace, input.at, input.left);

    struct recording *recording =
        etm_recording_of(&unit, cursor_of(trace.bytes, trace.size),
                         cursor_of(program, sizeof program), ETM_PROGRAM_ADDRESS);
    struct etm_comparison result = etm_compare(recording);
    if (*result.difference) {
        fprintf(stderr, "%s\n", result.difference);
        abort();
    }
    recording_close(recording);
    buffer_free(&trace);
    return 0;
}
