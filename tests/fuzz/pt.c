/* Decodes Intel PT with the tuned loop, over a fixed random program. It needs no seeds: the input
 * follows a PSB, and its first byte chooses the clock and the return compression. */
#include "base/memory.h"
#include "tests/support/pt_case.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct buffer code, script, ran;
    if (!code.size)
        pt_random_run(1, &code, &script, &ran);
    if (!size)
        return 0;
    struct pt_case test = {.code = code.bytes, .code_size = code.size, .is_timed = data[0] & 1};
    test.settings = (struct pt_settings){data[0] >> 4, 100, 2, 10, data[0] & 2, data[0] & 4};
    pt_case_encode(&test, "psb fup:1000 psbend");
    buffer_append(&test.trace, data + 1, size - 1);
    free(pt_case_decode(&test, false, false));
    buffer_free(&test.trace);
    return 0;
}
