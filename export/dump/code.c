#include "export/dump/code.h"

#include "base/files/file.h"
#include "base/library.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "image/code_bytes.h"
#include "image/source.h"
#include "image/symbols/symbols.h"

#include <capstone/capstone.h>
#include <inttypes.h>

enum {
    MAX_KEPT_TEXT = 32 << 20,
    MAX_RUN = 1 << 20,
    ISA_COUNT = ISA_THUMB + 1,
};

#define CAPSTONE_FUNCTIONS(F) F(cs_open) F(cs_close) F(cs_option) F(cs_disasm) F(cs_free)

struct kept_text {
    size_t offset, size;
    struct straight_run run;
};

struct code_text {
    bool disassembles;
    enum isa last_isa;
    struct {
        CAPSTONE_FUNCTIONS(LIBRARY_POINTER)
    } capstone;
    csh disassemblers[ISA_COUNT]; /* 0 until needed */
    struct buffer text;
    VECTOR(struct kept_text) kept;
    struct map runs, places; /* by address and epoch: an index, plus 1 */
};

struct code_text *code_text_new(enum machine machine, bool disassembles, struct error *error)
{
    struct code_text *text = xcalloc(1, sizeof *text);
    char file[32];
    snprintf(file, sizeof file, "libcapstone.so.%d", CS_API_MAJOR);
    if (disassembles &&
        !library_load(file, CAPSTONE_FUNCTIONS(LIBRARY_NAME), &text->capstone, error)) {
        free(text);
        return NULL;
    }
    text->disassembles = disassembles;
    text->last_isa = machine == MACHINE_X86_64 ? ISA_X86_64
                     : machine == MACHINE_X86  ? ISA_X86_32
                     : machine == MACHINE_ARM  ? ISA_THUMB
                                               : ISA_A64;
    return text;
}

static void forget_all(struct code_text *text)
{
    buffer_free(&text->text);
    vector_free(&text->kept);
    map_free(&text->runs);
    map_free(&text->places);
}

void code_text_free(struct code_text *text)
{
    for (size_t i = 0; i < ISA_COUNT; i++)
        if (text->disassemblers[i])
            text->capstone.cs_close(&text->disassemblers[i]);
    forget_all(text);
    free(text);
}

static struct mapped_code code_at(const struct code_moment *moment, uint64_t address)
{
    const struct mapping *mapping = address_space_find(moment->space, address, moment->time);
    return mapping ? mapping_code(mapping) : (struct mapped_code){0};
}

static void append_place(const struct mapped_code *code, uint64_t address, struct buffer *out)
{
    const struct symbol *symbol =
        code->image ? symbols_at(code->image, address - code->bias) : NULL;
    if (symbol && symbol->name) {
        char *name = symbol_readable_name(symbol->name);
        text_append_harmless(out, name);
        free(name);
        buffer_printf(out, "+0x%" PRIx64, address - code->bias - symbol->start);
        return;
    }
    text_append_harmless(out, code->name ? file_base_name(code->name) : "[unknown]");
    if (code->image)
        buffer_printf(out, "+0x%" PRIx64, address - code->bias);
}

static csh disassembler_for(struct code_text *text, enum isa isa)
{
    static const struct {
        cs_arch architecture;
        cs_mode mode;
    } kinds[ISA_COUNT] = {
        {CS_ARCH_X86, CS_MODE_16},    {CS_ARCH_X86, CS_MODE_32},  {CS_ARCH_X86, CS_MODE_64},
        {CS_ARCH_ARM64, CS_MODE_ARM}, {CS_ARCH_ARM, CS_MODE_ARM}, {CS_ARCH_ARM, CS_MODE_THUMB},
    };
    if (!text->disassemblers[isa])
        text->capstone.cs_open(kinds[isa].architecture, kinds[isa].mode, &text->disassemblers[isa]);
    return text->disassemblers[isa];
}

/* capstone lacks some of the newest instructions, and those show as their bytes. */
static void append_assembly(struct code_text *text, enum isa isa, struct cursor bytes,
                            uint64_t address)
{
    cs_insn *decoded = NULL;
    csh disassembler = disassembler_for(text, isa);
    size_t count =
        text->capstone.cs_disasm(disassembler, bytes.at, bytes.left, address, 1, &decoded);
    if (!count && isa == ISA_THUMB) {
        text->capstone.cs_option(disassembler, CS_OPT_MODE, CS_MODE_THUMB | CS_MODE_MCLASS);
        count = text->capstone.cs_disasm(disassembler, bytes.at, bytes.left, address, 1, &decoded);
        text->capstone.cs_option(disassembler, CS_OPT_MODE, CS_MODE_THUMB);
    }
    if (count && decoded->size == bytes.left) {
        buffer_printf(&text->text, "%s%s%s", decoded->mnemonic, *decoded->op_str ? " " : "",
                      decoded->op_str);
    } else {
        buffer_text(&text->text, ".byte");
        while (bytes.left)
            buffer_printf(&text->text, " 0x%02x", cursor_u8(&bytes));
    }
    if (count)
        text->capstone.cs_free(decoded, count);
}

/* Pads what began at `start` to `width`, and leaves a gap after it. */
static void end_column(struct buffer *out, size_t start, size_t width)
{
    buffer_printf(out, "%*s", (int)(width - LESSER(out->size - start, width) + 2), "");
}

static void append_line(struct code_text *text, const struct mapped_code *code, enum isa isa,
                        struct cursor bytes, uint64_t address)
{
    struct buffer *out = &text->text;
    if (!text->disassembles) {
        buffer_printf(out, "%" PRIx64 "\n", address);
        return;
    }
    buffer_printf(out, "%16" PRIx64 "  ", address);
    size_t column = out->size;
    append_place(code, address, out);
    end_column(out, column, 30);
    column = out->size;
    append_assembly(text, isa, bytes, address);
    struct source_frame frame;
    if (source_frames_at(code->image, address - code->bias, &frame, 1) && *frame.file) {
        end_column(out, column, 40);
        text_append_harmless(out, file_base_name(frame.file));
        buffer_printf(out, ":%u", frame.line);
    }
    buffer_u8(out, '\n');
}

/* Writes the run's lines if it is one in this instruction set, and gives its end; or else 0. */
static uint64_t try_run(struct code_text *text, const struct code_moment *moment,
                        const struct straight_run *run, enum isa isa)
{
    uint64_t address = run->start;
    struct mapped_code code = code_at(moment, address);
    struct instruction instruction = {0};
    if (isa >= ISA_A64 && address % (isa == ISA_THUMB ? 2 : 4))
        return 0;
    for (uint64_t i = 0; i < run->count; i++, address += instruction.size) {
        if (address >= code.end)
            code = code_at(moment, address);
        uint8_t joined[INSTRUCTION_MAX_SIZE];
        struct cursor bytes = code_bytes_in(&code, address);
        if (bytes.left < sizeof joined)
            bytes = cursor_of(joined, code_bytes_join(moment->space, moment->time, address, joined,
                                                      sizeof joined));
        if (!instruction_decode(isa, bytes, address, &instruction))
            return 0;
        append_line(text, &code, isa, cursor_take(&bytes, instruction.size), address);
    }
    bool fits = (!run->end || run->end == address) &&
                (!run->ends_in_branch || instruction.branch != BRANCH_NONE) &&
                (!run->target || run->target == instruction.target);
    return fits ? address : 0;
}

/* Flow events do not name the instruction set. The last one is tried first, then its relatives. */
static uint64_t make_run(struct code_text *text, const struct code_moment *moment,
                         const struct straight_run *run)
{
    static const enum isa x86[] = {ISA_X86_64, ISA_X86_32, ISA_X86_16};
    static const enum isa arm[] = {ISA_THUMB, ISA_A32, ISA_A64};
    size_t start = text->text.size;
    for (size_t i = 0; i <= COUNT_OF(x86); i++) {
        enum isa isa = !i ? text->last_isa : text->last_isa <= ISA_X86_64 ? x86[i - 1] : arm[i - 1];
        uint64_t end = try_run(text, moment, run, isa);
        if (end) {
            text->last_isa = isa;
            return end;
        }
        text->text.size = start;
    }
    return 0;
}

static size_t begin_text(struct code_text *text)
{
    if (text->text.size + text->kept.count * sizeof *text->kept.items > MAX_KEPT_TEXT)
        forget_all(text);
    return text->text.size;
}

static void append_kept(const struct code_text *text, uint64_t number, struct buffer *out)
{
    const struct kept_text *kept = &text->kept.items[number - 1];
    buffer_append(out, text->text.bytes + kept->offset, kept->size);
}

bool code_text_run(struct code_text *text, const struct code_moment *moment,
                   struct straight_run *run, struct buffer *out)
{
    uint64_t number = map_get(&text->runs, run->start, moment->epoch);
    const struct straight_run *known = number ? &text->kept.items[number - 1].run : NULL;
    if (!known || known->count != run->count || (run->end && known->end != run->end)) {
        size_t start = begin_text(text);
        if (run->count > MAX_RUN || !(run->end = make_run(text, moment, run)))
            return false;
        vector_push(&text->kept, (struct kept_text){start, text->text.size - start, *run});
        map_set(&text->runs, run->start, moment->epoch, number = text->kept.count);
    }
    run->end = text->kept.items[number - 1].run.end;
    append_kept(text, number, out);
    return true;
}

void code_text_place(struct code_text *text, const struct code_moment *moment, uint64_t address,
                     struct buffer *out)
{
    uint64_t number = map_get(&text->places, address, moment->epoch);
    if (!number) {
        size_t start = begin_text(text);
        struct mapped_code code = code_at(moment, address);
        append_place(&code, address, &text->text);
        vector_push(&text->kept,
                    (struct kept_text){.offset = start, .size = text->text.size - start});
        map_set(&text->places, address, moment->epoch, number = text->kept.count);
    }
    append_kept(text, number, out);
}
