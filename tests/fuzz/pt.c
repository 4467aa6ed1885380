/* Decodes Intel PT with the tuned loop, over a fixed random program, and rebuilds its calls. It
 * needs no seeds: the input follows a PSB, and its first byte chooses the clock, the return
 * compression, the errata and filter, and whether a sound trace comes first. */
#include "decode/pt/errata.h"
#include "tests/fuzz/recording_input.h"
#include "tests/support/pt_case.h"

#define WITH_GOOD_START 8

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void rebuild_case(const struct pt_case *test)
{
    struct pt_case_input input;
    pt_case_open(test, &input);
    if (input.recording)
        rebuild(input.recording, test->trace.size, &input.warnings);
    pt_case_close(&input);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static struct buffer code, script, ran;
    static struct pt_case starts[2];
    if (!code.size) {
        pt_random_run(1, &code, &script, &ran);
        pt_case_encode(&starts[0], "psb fup:1000 psbend");
        pt_case_encode(&starts[1], buffer_string(&script));
    }
    struct cursor input = cursor_of(bytes, size);
    uint8_t features = cursor_u8(&input);
    struct pt_case test = {.code = code.bytes, .code_size = code.size, .is_timed = features & 1};
    test.settings = (struct pt_settings){.mtc_period = features >> 4,
                                         .tsc_ctc_numerator = 100,
                                         .tsc_ctc_denominator = 2,
                                         .non_turbo_ratio = 10,
                                         .no_return_compression = features & 2,
                                         .errata = features & 4 ? ERRATA_ALL : 0};
    pt_filter_parse(features & 4 ? "filter 0x1000/0x100" : "", &test.settings.filter);
    const struct buffer *start = &starts[!!(features & WITH_GOOD_START)].trace;
    buffer_append(&test.trace, start->bytes, start->size);
    buffer_append(&test.trace, input.at, input.left);
    free(pt_case_decode(&test, false, false));
    rebuild_case(&test);
    buffer_free(&test.trace);
    return 0;
}
