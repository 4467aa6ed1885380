#include "capture/target/data_segments.h"

#include "capture/target/mapped_elf.h"

#include <sys/mman.h>
#include <unistd.h>

static uint64_t page_start(uint64_t address)
{
    return address & -(uint64_t)sysconf(_SC_PAGESIZE);
}

void data_segments_each(const struct process_change *code, const struct perf_mapping *as_reported,
                        change_visitor *visit, void *context)
{
    struct mapped_elf elf;
    if (!mapped_elf_open(&elf, code->origin.pid, as_reported, NULL))
        return;
    size_t count;
    const struct image_segment *segments = image_segments(elf.image, &count), *text = NULL;
    for (size_t i = 0; i < count && !text; i++)
        if (segments[i].executable && page_start(segments[i].offset) == code->mapping.offset)
            text = &segments[i];
    for (size_t i = 0; i < count && text; i++) {
        if (segments[i].executable || !segments[i].size)
            continue;
        uint64_t address = page_start(segments[i].address);
        struct process_change data = *code;
        data.mapping.start = code->mapping.start - page_start(text->address) + address;
        data.mapping.size = segments[i].address + segments[i].size - address;
        data.mapping.offset = page_start(segments[i].offset);
        data.mapping.protection = PROT_READ;
        data.mapping.is_data = true;
        visit(context, &data);
    }
    mapped_elf_close(&elf);
}
