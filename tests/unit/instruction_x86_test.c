/* The lengths of instructions that Zydis 4.0 lacks. They are those that GNU objdump 2.46 gives. */
#include "base/memory.h"
#include "image/isa/instruction.h"
#include "tests/support/unit.h"

#define CODE(bytes)                                                                                \
    {                                                                                              \
        (const uint8_t *)(bytes), sizeof(bytes) - 1, false                                         \
    }

static void newer_instructions_have_their_lengths(void **state)
{
    (void)state;
    static const struct cursor instructions[] = {
        CODE("\xd5\x18\xb8\1\2\3\4\5\6\7\x8"),          /* movabs r16, imm64 */
        CODE("\x66\xd5\x10\x81\xc0\1\2"),               /* add r16w, imm16 */
        CODE("\xd5\xf8\xaf\x44\x08\x10"),               /* imul r16, [r16+r17+16] */
        CODE("\xf2\xd5\x90\x00\x30"),                   /* lkgs [r16] */
        CODE("\x62\xf4\xfc\x10\x01\x05\1\2\3\4"),       /* add r16, [rip+disp32], rax */
        CODE("\x62\xf4\x7d\x10\x81\xc0\1\2"),           /* add r16w, ax, imm16 */
        CODE("\x62\xf4\xfd\x10\x81\xc0\1\2\3\4"),       /* add r16, rax, imm32 */
        CODE("\x62\xf4\xfc\x10\xf7\xd8"),               /* neg r16, rax */
        CODE("\x62\xf4\x84\x04\xf7\xc0\1\2\3\4"),       /* ctestz rax, imm32 */
        CODE("\x62\xf4\xfc\x10\x24\xd8\1"),             /* shld r16, rax, rbx, 1 */
        CODE("\x62\xf4\x64\x18\xff\xf0"),               /* push2 rbx, rax */
        CODE("\x62\xf9\x7d\x48\x70\x04\x25\1\2\3\4\5"), /* vpshufd zmm0, [disp32], 5 */
        CODE("\x62\xeb\xff\x08\xf0\xc1\3"),             /* rorx r16, r17, 3 */
        CODE("\xc4\xe2\x71\xe4\x02"),                   /* cmpzxadd [rdx], eax, ecx */
        CODE("\xc4\xe7\x7b\xf8\xc0\1\2\3\4"),           /* urdmsr rax, imm32 */
        CODE("\x48\x0f\x38\xfc\x43\x08"),               /* aadd [rbx+8], rax */
        CODE("\x0f\x01\xc6"),                           /* wrmsrns */
    };
    for (size_t i = 0; i < COUNT_OF(instructions); i++) {
        struct cursor code = instructions[i];
        struct instruction instruction;
        assert_true(instruction_decode(ISA_X86_64, code, 0x1000, &instruction));
        assert_int_equal(instruction.size, code.left);
        assert_int_equal(instruction.branch, BRANCH_NONE);
        while (code.left--)
            assert_false(instruction_decode(ISA_X86_64, code, 0x1000, &instruction));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(newer_instructions_have_their_lengths)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
