#include "capture/target/bpf_programs.h"

#include "base/memory.h"
#include "capture/system/kernel_record.h"

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_FUNCTIONS = 256 /* the kernel's limit for one program */
};

struct program {
    struct bpf_prog_info info;
    uint64_t addresses[MAX_FUNCTIONS];
    uint32_t sizes[MAX_FUNCTIONS];
    uint8_t tags[MAX_FUNCTIONS][BPF_TAG_SIZE];
};

static int ask_kernel(enum bpf_cmd command, union bpf_attr *attr)
{
    return (int)syscall(SYS_bpf, command, attr, sizeof *attr);
}

/* `code` has room for `code_size` bytes of its machine code, and may be NULL. */
static bool read_program(uint32_t number, struct program *program, void *code, uint32_t code_size)
{
    *program = (struct program){.info = {.nr_jited_ksyms = MAX_FUNCTIONS,
                                         .nr_jited_func_lens = MAX_FUNCTIONS,
                                         .nr_prog_tags = MAX_FUNCTIONS,
                                         .jited_prog_len = code_size,
                                         .jited_prog_insns = (uintptr_t)code,
                                         .jited_ksyms = (uintptr_t)program->addresses,
                                         .jited_func_lens = (uintptr_t)program->sizes,
                                         .prog_tags = (uintptr_t)program->tags}};
    union bpf_attr attr;
    memset(&attr, 0, sizeof attr);
    attr.prog_id = number;
    int descriptor = ask_kernel(BPF_PROG_GET_FD_BY_ID, &attr);
    if (descriptor < 0)
        return false;
    attr.info.bpf_fd = (uint32_t)descriptor;
    attr.info.info_len = sizeof program->info;
    attr.info.info = (uintptr_t)&program->info;
    bool was_read = ask_kernel(BPF_OBJ_GET_INFO_BY_FD, &attr) == 0;
    close(descriptor);
    return was_read;
}

static void add_symbol(struct buffer *records, const struct program *program, size_t function,
                       const struct perf_origin *origin)
{
    struct buffer body = {0};
    buffer_u64(&body, program->addresses[function]);
    buffer_u32(&body, program->sizes[function]);
    buffer_u32(&body, PERF_RECORD_KSYMBOL_TYPE_BPF); /* and no flags */
    buffer_text(&body, "bpf_prog_");
    for (size_t i = 0; i < BPF_TAG_SIZE; i++)
        buffer_printf(&body, "%02x", program->tags[function][i]);
    if (!function && *program->info.name)
        buffer_printf(&body, "_%.*s", BPF_OBJ_NAME_LEN, program->info.name);
    buffer_u8(&body, 0);
    kernel_record_append(records, PERF_RECORD_KSYMBOL, origin, cursor_of(body.bytes, body.size));
    buffer_free(&body);
}

void bpf_programs_describe(struct buffer *records, uint64_t id)
{
    const struct perf_origin origin = {.id = id};
    union bpf_attr next;
    memset(&next, 0, sizeof next);
    for (; ask_kernel(BPF_PROG_GET_NEXT_ID, &next) == 0; next.start_id = next.next_id) {
        struct program program;
        if (!read_program(next.next_id, &program, NULL, 0))
            continue;
        for (size_t i = 0; i < MAX_FUNCTIONS && program.addresses[i]; i++)
            add_symbol(records, &program, i, &origin);
        struct {
            uint16_t type, flags;
            uint32_t number;
            uint8_t tag[BPF_TAG_SIZE];
        } load = {.type = PERF_BPF_EVENT_PROG_LOAD, .number = program.info.id};
        memcpy(load.tag, program.info.tag, sizeof load.tag);
        kernel_record_append(records, PERF_RECORD_BPF_EVENT, &origin,
                             cursor_of(&load, sizeof load));
    }
}

/* Returns the offset of the array. */
static uint64_t add_array(struct buffer *arrays, const void *items, size_t size)
{
    uint64_t offset = arrays->size;
    buffer_append(arrays, items, size);
    buffer_align(arrays, 8);
    return offset;
}

/* perf refuses a bpf_prog_info that is longer than its own, so only Linux 5.0's part is written. */
static void add_code(struct buffer *section, const struct program *program, const void *code)
{
    enum {
        ARRAYS = 1 << 0 | 1 << 3 | 1 << 4 | 1 << 8 /* perf's bits for the four below */
    };
    const struct bpf_prog_info *known = &program->info;
    uint32_t count = LESSER(known->nr_jited_ksyms, MAX_FUNCTIONS);
    struct bpf_prog_info info = {.type = known->type,
                                 .id = known->id,
                                 .jited_prog_len = known->jited_prog_len,
                                 .nr_jited_ksyms = count,
                                 .nr_jited_func_lens = count,
                                 .nr_prog_tags = count};
    memcpy(info.tag, known->tag, sizeof info.tag);
    memcpy(info.name, known->name, sizeof info.name);
    struct buffer arrays = {0};
    info.jited_prog_insns = add_array(&arrays, code, known->jited_prog_len);
    info.jited_ksyms = add_array(&arrays, program->addresses, count * sizeof *program->addresses);
    info.jited_func_lens = add_array(&arrays, program->sizes, count * sizeof *program->sizes);
    info.prog_tags = add_array(&arrays, program->tags, count * sizeof *program->tags);
    size_t info_size = offsetof(struct bpf_prog_info, run_time_ns);
    buffer_u32(section, (uint32_t)info_size);
    buffer_u32(section, (uint32_t)arrays.size);
    buffer_u64(section, ARRAYS);
    buffer_append(section, &info, info_size);
    buffer_append(section, arrays.bytes, arrays.size);
    buffer_free(&arrays);
}

void bpf_programs_keep_code(struct perf_writer *writer)
{
    struct buffer programs = {0};
    uint32_t count = 0;
    union bpf_attr next;
    memset(&next, 0, sizeof next);
    for (; ask_kernel(BPF_PROG_GET_NEXT_ID, &next) == 0; next.start_id = next.next_id) {
        struct program program;
        if (!read_program(next.next_id, &program, NULL, 0) || !program.addresses[0])
            continue;
        uint32_t size = program.info.jited_prog_len;
        void *code = xmalloc(size);
        /* The kernel clears the pointer if it withholds the code. */
        if (read_program(next.next_id, &program, code, size) && program.info.jited_prog_insns) {
            add_code(&programs, &program, code);
            count++;
        }
        free(code);
    }
    if (count) {
        struct buffer *section = perf_writer_feature(writer, PERF_FEATURE_BPF_PROG_INFO);
        buffer_u32(section, count);
        buffer_append(section, programs.bytes, programs.size);
    }
    buffer_free(&programs);
}
