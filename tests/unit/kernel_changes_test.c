/* Flow through a kernel that makes and rewrites its own code. Addresses are low, to be short. */
#include "base/memory.h"
#include "config.h"
#include "image/address_space.h"
#include "image/symbols/symbols.h"
#include "tests/support/made_up.h"
#include "tests/support/pt_case.h"
#include "tests/support/unit.h"

#include <linux/bpf.h>

#ifdef HAVE_LIBIPT

#define BYTES(text) cursor_of(text, sizeof(text) - 1)
#define NOP5 "\x0f\x1f\x44\0\0"

static void add_record(struct made_up *file, uint32_t type, uint64_t time, struct buffer *body)
{
    perf_writer_record(file->writer, &(struct perf_origin){.pid = 7, .tid = 7, .time = time}, type,
                       PERF_RECORD_MISC_KERNEL, body->bytes, body->size);
    buffer_free(body);
}

static void add_symbol(struct made_up *file, uint64_t time, uint64_t address, uint32_t size,
                       const char *name)
{
    struct buffer body = {0};
    buffer_u64(&body, address);
    buffer_u32(&body, size);
    buffer_u32(&body, PERF_RECORD_KSYMBOL_TYPE_BPF);
    buffer_append(&body, name, strlen(name) + 1);
    add_record(file, PERF_RECORD_KSYMBOL, time, &body);
}

static void add_poke(struct made_up *file, uint64_t time, uint64_t address, struct cursor before,
                     struct cursor after)
{
    struct buffer body = {0};
    buffer_u64(&body, address);
    buffer_u32(&body, (uint32_t)(after.left << 16 | before.left));
    buffer_append(&body, before.at, before.left);
    buffer_append(&body, after.at, after.left);
    add_record(file, PERF_RECORD_TEXT_POKE, time, &body);
}

/* As perf keeps a program of one function. `tag` is the last byte of its tag. */
static void add_bpf_code(struct buffer *section, uint64_t address, uint8_t tag, struct cursor code)
{
    struct bpf_prog_info info = {.nr_jited_ksyms = 1,
                                 .prog_tags = 8,
                                 .nr_prog_tags = 1,
                                 .jited_func_lens = 16,
                                 .nr_jited_func_lens = 1,
                                 .jited_prog_insns = 20,
                                 .jited_prog_len = (uint32_t)code.left};
    buffer_u32(section, sizeof info);
    buffer_u32(section, 20 + info.jited_prog_len);
    buffer_u64(section, 0x119);
    buffer_append(section, &info, sizeof info);
    buffer_u64(section, address);
    buffer_u64(section, (uint64_t)tag << 56);
    buffer_u32(section, info.jited_prog_len);
    buffer_append(section, code.at, code.left);
}

static const struct recording *expect_flow(struct made_up *file, const char *script,
                                           const char *flow)
{
    struct pt_case test = {0};
    pt_case_encode(&test, script);
    perf_writer_auxtrace(file->writer, &(struct perf_auxtrace){.parts = {test.trace.bytes},
                                                               .sizes = {test.trace.size},
                                                               .cpu = -1,
                                                               .tid = 7});
    buffer_free(&test.trace);
    const struct recording *recording = made_up_open(file);
    for (int reference = 0; reference < 2; reference++) {
        char *text = pt_flow_text(recording, reference);
        assert_string_equal(text, flow);
        free(text);
    }
    return recording;
}

static void expect_name(const struct recording *recording, uint64_t address, uint64_t time,
                        const char *name)
{
    struct mapped_code code =
        mapping_code(address_space_find(recording_space(recording, 7, time), address, time));
    assert_string_equal(symbols_at(code.image, address - code.bias)->name, name);
}

/* A call is patched into a function and out again. The copy of the code is from while it was in. */
static void a_poke_holds_from_its_time(void **state)
{
    (void)state;
    struct made_up file;
    made_up_begin_pt(&file, false);
    struct buffer *section = perf_writer_feature(file.writer, PERF_FEATURE_BPF_PROG_INFO);
    buffer_u32(section, 1);
    add_bpf_code(section, 0x1000, 1, BYTES("\x90\xe8\xfa\x0f\0\0\xff\xe0"));
    add_symbol(&file, 0, 0x1000, 8, "bpf_prog_0000000000000001_patched");
    /* A trampoline has no file: its bytes come as a poke of nothing. */
    add_symbol(&file, 0x180, 0x2000, 2, "ftrace_trampoline");
    add_poke(&file, 0x190, 0x2000, BYTES(""), BYTES("\x90\xc3"));
    add_poke(&file, 0x200, 0x1001, BYTES(NOP5), BYTES("\xe8\xfa\x0f\0\0"));
    add_poke(&file, 0x400, 0x1001, BYTES("\xe8\xfa\x0f\0\0"), BYTES(NOP5));
    const struct recording *recording =
        expect_flow(&file,
                    "psb tsc:100 psbend pge:1000 pgd tsc:300 pge:1000 tnt:T pgd "
                    "tsc:500 pge:1000 pgd",
                    "on 1000, branch 1001 @1, branch 1006 @2, jump 0 @3, off @3, "
                    "on 1000 @3, branch 1001 @4, call 2000 @5, return 1006 @7, jump 0 @8, off @8, "
                    "on 1000 @8, branch 1001 @9, branch 1006 @10, jump 0 @11, off @11, end @11");
    expect_name(recording, 0x1001, 0x300, "bpf_prog_0000000000000001_patched");
    expect_name(recording, 0x2001, 0x300, "ftrace_trampoline");
    made_up_free(&file);
}

static void a_program_takes_the_address_of_another(void **state)
{
    (void)state;
    struct made_up file;
    made_up_begin_pt(&file, false);
    struct buffer *section = perf_writer_feature(file.writer, PERF_FEATURE_BPF_PROG_INFO);
    buffer_u32(section, 2);
    add_bpf_code(section, 0x1000, 2, BYTES("\x90\x90\xff\xe0"));
    add_bpf_code(section, 0x1000, 1, BYTES("\xff\xe0"));
    add_symbol(&file, 0, 0x1000, 2, "bpf_prog_0000000000000001_old");
    add_symbol(&file, 0x200, 0x1000, 4, "bpf_prog_0000000000000002_new");
    add_symbol(&file, 0x400, 0x1000, 4, "bpf_prog_0000000000000003_not_kept");
    const struct recording *recording = expect_flow(
        &file, "psb tsc:100 psbend pge:1000 pgd tsc:300 pge:1000 pgd tsc:500 pge:1000 pgd",
        "on 1000, jump 0 @1, off @1, on 1000 @1, jump 0 @4, off @4, no_code @4, end @4");
    expect_name(recording, 0x1000, 0x100, "bpf_prog_0000000000000001_old");
    expect_name(recording, 0x1000, 0x500, "bpf_prog_0000000000000003_not_kept");
    made_up_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_poke_holds_from_its_time),
        cmocka_unit_test(a_program_takes_the_address_of_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

int main(void)
{
    print_message("1..0 # SKIP this build has no libipt to encode packets with\n");
    return 0;
}

#endif
