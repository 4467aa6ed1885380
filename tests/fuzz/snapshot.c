/* Opens and decodes a snapshot or a raw dump. The input is the contents of files, with a line "%%"
 * between them. For a snapshot they are those below, in order; any that it lacks keep their
 * defaults. An input that starts with "%" and a byte, which picks the core, is a raw dump and then
 * its firmware: the dump's layout and registers are guessed against that code. */
#include "base/memory.h"
#include "tests/fuzz/library_leaks.h"
#include "tests/support/etm_compare.h"

#include <stdio.h>
#include <unistd.h>

#define SEPARATOR "\n%%\n"
#define FIRMWARE_ADDRESS "0x8000000"

static const struct {
    const char *name, *text;
} files[] = {
    {"trace.bin", ""},
    {"etm.ini", "[device]\nname=etm\ntype=ETM3.5\n[regs]\nETMCR=0\nETMIDR=0x4104f230\nETMCCER=0\n"
                "ETMTRACEIDR=1\n"},
    {"trace.ini", "[trace_buffers]\nbuffers=b\n[b]\nname=b\nfile=trace.bin\nformat=source_data\n"
                  "[core_trace_sources]\ncpu=etm\n"},
    {"cpu.ini",
     "[device]\nname=cpu\nclass=core\ntype=Cortex-R5\n[dump]\nfile=trace.bin\naddress=0\n"},
    {"snapshot.ini", "[device_list]\n0=cpu.ini\n1=etm.ini\n[trace]\nmetadata=trace.ini\n"},
};

static char *folder, *paths[COUNT_OF(files)];

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void remove_folder(void)
{
    for (size_t i = 0; i < COUNT_OF(files); i++)
        unlink(paths[i]);
    rmdir(folder);
}

static void make_folder(void)
{
    folder = xasprintf("%s/snapshot-XXXXXX", file_scratch_folder());
    if (!mkdtemp(folder) || atexit(remove_folder))
        abort();
    for (size_t i = 0; i < COUNT_OF(files); i++)
        paths[i] = xasprintf("%s/%s", folder, files[i].name);
}

static void write_files(struct cursor input, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const uint8_t *end =
            input.left ? memmem(input.at, input.left, SEPARATOR, strlen(SEPARATOR)) : NULL;
        struct cursor part = cursor_take(&input, end ? (size_t)(end - input.at) : input.left);
        cursor_bytes(&input, strlen(SEPARATOR));
        if (!part.left)
            part = cursor_of(files[i].text, strlen(files[i].text));
        FILE *file = fopen(paths[i], "w");
        if (!file || fwrite(part.at, 1, part.left, file) != part.left || fclose(file))
            abort();
    }
}

static void decode(const struct input_options *options)
{
    struct warnings warnings = {0};
    struct error error;
    struct recording *recording = recording_open(options, &warnings, &error);
    if (recording && recording->coresight)
        etm_compare(recording);
    recording_close(recording);
    warnings_free(&warnings);
}

static void decode_dump(struct cursor input)
{
    static const char *const cores[] = {"cortex-m7",  "cortex-m3",  "cortex-m33", "cortex-r5",
                                        "cortex-a15", "cortex-a53", "cortex-a710"};
    struct input_options dump = {.path = paths[0],
                                 .core = cores[cursor_u8(&input) % COUNT_OF(cores)]};
    write_files(input, 2);
    char *image = xasprintf("%s@" FIRMWARE_ADDRESS, paths[1]);
    vector_push(&dump.images, image);
    decode(&dump);
    vector_free(&dump.images);
    free(image);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (!folder)
        make_folder();
    if (size && bytes[0] == '%') {
        decode_dump(cursor_of(bytes + 1, size - 1));
    } else {
        write_files(cursor_of(bytes, size), COUNT_OF(files));
        decode(&(struct input_options){.path = folder});
    }
    return 0;
}
