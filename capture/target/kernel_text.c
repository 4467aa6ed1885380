#include "capture/target/kernel_text.h"

#include "base/memory.h"
#include "capture/system/system_file.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __aarch64__
#define OWN_MACHINE EM_AARCH64
#else
#define OWN_MACHINE EM_X86_64
#endif

enum {
    TEXT_SECTION = 1,
    SYMBOL_SECTION,
    STRING_SECTION,
    SECTIONS
};

struct kernel_symbols {
    VECTOR(Elf64_Sym) list;
    struct buffer names;
    uint64_t start, end; /* of the kernel's own text */
};

static uint32_t add_name(struct kernel_symbols *symbols, const char *name)
{
    uint32_t offset = (uint32_t)symbols->names.size;
    buffer_append(&symbols->names, name, strlen(name) + 1);
    return offset;
}

/* Parses "address type name [module]". */
static void add_symbol(struct kernel_symbols *symbols, char *line)
{
    uint64_t address = strtoull(line, &line, 16);
    if (!address || strlen(line) < 4)
        return;
    char type = line[1], *name = line + 3;
    name[strcspn(name, "\t ")] = '\0';
    if (strcmp(name, "_text") == 0 || (strcmp(name, "_stext") == 0 && !symbols->start))
        symbols->start = address;
    else if (strcmp(name, "_etext") == 0)
        symbols->end = address;
    else if (strchr("tTwW", type))
        vector_push(&symbols->list, (Elf64_Sym){.st_name = add_name(symbols, name),
                                                .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                                                .st_shndx = TEXT_SECTION,
                                                .st_value = address});
}

static int compare_symbols(const void *left, const void *right)
{
    const Elf64_Sym *a = left, *b = right;
    return a->st_value != b->st_value ? COMPARE(a->st_value, b->st_value)
                                      : COMPARE(a->st_name, b->st_name);
}

static void read_symbols(struct kernel_symbols *symbols, const char *procfs)
{
    vector_push(&symbols->list, (Elf64_Sym){.st_name = add_name(symbols, "")});
    char *text = system_file_text("%s/kallsyms", procfs);
    for (char *rest = text; rest;)
        add_symbol(symbols, strsep(&rest, "\n"));
    free(text);
    vector_sort(&symbols->list, compare_symbols);
    uint64_t next = vector_last(&symbols->list)->st_value + (uint64_t)sysconf(_SC_PAGESIZE);
    for (size_t i = symbols->list.count - 1; i > 0; i--) {
        Elf64_Sym *symbol = &symbols->list.items[i];
        symbol->st_size = next - symbol->st_value;
        if (symbol[-1].st_value != symbol->st_value)
            next = symbol->st_value;
    }
}

static void add_mapping(struct kernel_text *text, const char *path, uint64_t start, uint64_t size,
                        uint64_t offset)
{
    vector_push(&text->mappings, (struct perf_mapping){.start = start,
                                                       .size = size,
                                                       .offset = offset,
                                                       .protection = PROT_READ | PROT_EXEC,
                                                       .is_kernel = true,
                                                       .path = path});
}

/* Each line is "name size users dependents state 0xaddress". */
static void add_modules(struct kernel_text *text, const char *procfs)
{
    char *modules = system_file_text("%s/modules", procfs);
    for (char *rest = modules; rest;) {
        char *line = strsep(&rest, "\n"), *name = strsep(&line, " ");
        const char *address = line ? strstr(line, " 0x") : NULL;
        if (address)
            add_mapping(text, xasprintf("[%s]", name), strtoull(address, NULL, 16),
                        strtoull(line, NULL, 10), 0);
    }
    free(modules);
}

/* Appends the memory of `mapping` from kcore, itself an ELF file. Returns how much. */
static uint64_t append_memory(struct buffer *out, int kcore, const struct perf_mapping *mapping)
{
    Elf64_Ehdr header;
    if (kcore < 0 || pread(kcore, &header, sizeof header, 0) != sizeof header)
        return 0;
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        if (pread(kcore, &segment, sizeof segment, (off_t)(header.e_phoff + i * sizeof segment)) !=
            sizeof segment)
            break;
        uint64_t skipped = mapping->start - segment.p_vaddr;
        if (segment.p_type != PT_LOAD || skipped >= segment.p_filesz)
            continue;
        size_t size = LESSER(mapping->size, segment.p_filesz - skipped);
        ssize_t count =
            pread(kcore, buffer_room(out, size), size, (off_t)(segment.p_offset + skipped));
        out->size += (size_t)GREATER(count, 0);
        return (uint64_t)GREATER(count, 0);
    }
    return 0;
}

static void append_segments(struct kernel_text *text, const char *procfs)
{
    char *path = xasprintf("%s/kcore", procfs);
    int kcore = open(path, O_RDONLY | O_CLOEXEC);
    free(path);
    struct buffer *out = &text->elf;
    buffer_zeros(out, text->mappings.count * sizeof(Elf64_Phdr));
    for (size_t i = 0; i < text->mappings.count; i++) {
        const struct perf_mapping *mapping = &text->mappings.items[i];
        Elf64_Phdr segment = {.p_type = PT_LOAD,
                              .p_flags = PF_R | PF_X,
                              .p_offset = out->size,
                              .p_vaddr = mapping->start,
                              .p_memsz = mapping->size,
                              .p_align = 1};
        segment.p_filesz = append_memory(out, kcore, mapping);
        text->has_code |= segment.p_filesz != 0;
        memcpy(out->bytes + sizeof(Elf64_Ehdr) + i * sizeof segment, &segment, sizeof segment);
    }
    if (kcore >= 0)
        close(kcore);
}

/* One section spans the kernel and its modules, for the symbols to belong to. */
static Elf64_Shdr text_section(const struct kernel_text *text, uint32_t name)
{
    uint64_t lowest = UINT64_MAX, highest = 0;
    VECTOR_EACH (mapping, &text->mappings) {
        lowest = LESSER(lowest, mapping->start);
        highest = GREATER(highest, mapping->start + mapping->size);
    }
    return (Elf64_Shdr){.sh_name = name,
                        .sh_type = SHT_NOBITS,
                        .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                        .sh_addr = lowest,
                        .sh_size = highest - lowest};
}

static void build_elf(struct kernel_text *text, struct kernel_symbols *symbols, const char *procfs)
{
    struct buffer *out = &text->elf;
    buffer_zeros(out, sizeof(Elf64_Ehdr));
    append_segments(text, procfs);
    buffer_align(out, sizeof(uint64_t));
    Elf64_Shdr sections[SECTIONS] = {0};
    sections[TEXT_SECTION] = text_section(text, add_name(symbols, ".text"));
    sections[SYMBOL_SECTION] = (Elf64_Shdr){.sh_name = add_name(symbols, ".symtab"),
                                            .sh_type = SHT_SYMTAB,
                                            .sh_offset = out->size,
                                            .sh_size = symbols->list.count * sizeof(Elf64_Sym),
                                            .sh_link = STRING_SECTION,
                                            .sh_info = 1,
                                            .sh_entsize = sizeof(Elf64_Sym)};
    buffer_append(out, symbols->list.items, sections[SYMBOL_SECTION].sh_size);
    sections[STRING_SECTION] = (Elf64_Shdr){
        .sh_name = add_name(symbols, ".strtab"), .sh_type = SHT_STRTAB, .sh_offset = out->size};
    sections[STRING_SECTION].sh_size = symbols->names.size;
    buffer_append(out, symbols->names.bytes, symbols->names.size);
    buffer_align(out, sizeof(uint64_t));
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_EXEC,
        .e_machine = OWN_MACHINE,
        .e_version = EV_CURRENT,
        .e_phoff = sizeof header,
        .e_shoff = out->size,
        .e_ehsize = sizeof header,
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = (uint16_t)text->mappings.count,
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = SECTIONS,
        .e_shstrndx = STRING_SECTION,
    };
    buffer_append(out, sections, sizeof sections);
    memcpy(out->bytes, &header, sizeof header);
}

bool kernel_text_read(struct kernel_text *text, const char *procfs, struct error *error)
{
    *text = (struct kernel_text){0};
    struct kernel_symbols symbols = {0};
    read_symbols(&symbols, procfs);
    bool has_addresses = symbols.start && symbols.start < symbols.end;
    if (has_addresses) {
        /* perf takes the offset for the address of the symbol that ends the name. */
        add_mapping(text, xstrdup("[kernel.kallsyms]_text"), symbols.start,
                    symbols.end - symbols.start, symbols.start);
        add_modules(text, procfs);
        build_elf(text, &symbols, procfs);
    } else {
        error_format(error, "--kernel needs the kernel's addresses, which %s/kallsyms hides",
                     procfs);
        error_add_hint(error, "run as root, with kernel.kptr_restrict below 2");
    }
    vector_free(&symbols.list);
    buffer_free(&symbols.names);
    return has_addresses;
}

void kernel_text_free(struct kernel_text *text)
{
    VECTOR_EACH (mapping, &text->mappings)
        free((char *)mapping->path);
    vector_free(&text->mappings);
    buffer_free(&text->elf);
}
