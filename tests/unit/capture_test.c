/* The perf.data writer on a disk that fills, PMU terms, and finding code. */
#include "base/files/file.h"
#include "base/files/temporary.h"
#include "base/formats/perf_status.h"
#include "base/memory.h"
#include "capture/source/pmu.h"
#include "capture/target/kernel_text.h"
#include "capture/target/mapped_elf.h"
#include "capture/target/procfs.h"
#include "image/symbols/symbols.h"
#include "tests/support/unit.h"

#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static int enter_scratch_folder(void **state)
{
    char *parent = realpath(file_scratch_folder(), NULL);
    *state = xasprintf("%s/capture-test-XXXXXX", parent ? parent : "/tmp");
    free(parent);
    return !temporary_folder(*state) || chdir(*state) != 0;
}

static int remove_scratch_folder(void **state)
{
    temporary_remove(*state);
    free(*state);
    return 0;
}

static void put_file(const char *path, const void *bytes, size_t size)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_true(file_write_all(descriptor, bytes, size));
    close(descriptor);
}

static void put_text(const char *path, const char *text)
{
    put_file(path, text, strlen(text));
}

static struct perf_writer *begin_recording(void)
{
    struct error error;
    unlink("perf.data");
    struct perf_writer *writer = perf_writer_open("perf.data", &error);
    assert_non_null(writer);
    perf_writer_event(writer, &(struct perf_event_attr){0}, "event", NULL, 0);
    return writer;
}

static void add_trace(struct perf_writer *writer)
{
    static const uint8_t bytes[1000];
    perf_writer_auxtrace(writer,
                         &(struct perf_auxtrace){.parts = {bytes}, .sizes = {sizeof bytes}});
}

/* Returns how many AUXTRACE records the file has. It must be whole, and list exactly those. */
static uint64_t count_whole_records(bool *has_features)
{
    struct mapped_file file;
    struct error error;
    assert_true(file_map(&file, "perf.data", &error));
    const struct perf_file_header *header = (const void *)file.bytes;
    const size_t record_size = sizeof(struct perf_auxtrace_record) + 1000;
    uint64_t count = header->data.size / record_size;
    assert_int_equal(header->data.size % record_size, 0);
    struct cursor all = cursor_of(file.bytes, file.size);
    struct cursor table = cursor_from(all, header->data.offset + header->data.size), section = {0};
    assert_false(table.overrun);
    for (uint64_t bits = header->features[0]; bits; bits &= bits - 1) {
        uint64_t offset = cursor_u64(&table);
        section = cursor_slice(all, offset, cursor_u64(&table));
        assert_false(table.overrun || section.overrun);
    }
    *has_features = header->features[0] >> PERF_FEATURE_AUXTRACE & 1;
    if (*has_features)
        assert_int_equal(cursor_u64(&section), count);
    file_unmap(&file);
    return count;
}

static void the_file_is_whole_after_every_flush_and_checkpoint(void **state)
{
    (void)state;
    struct perf_writer *writer = begin_recording();
    for (uint64_t count = 1; count <= 4; count++) {
        bool has_features, is_checkpoint = count % 2;
        add_trace(writer);
        (is_checkpoint ? perf_writer_checkpoint : perf_writer_flush)(writer);
        assert_int_equal(count_whole_records(&has_features), count);
        assert_int_equal(has_features, is_checkpoint);
    }
    perf_writer_discard(writer);
}

static void wherever_the_disk_fills_the_features_fit(void **state)
{
    (void)state;
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    for (rlim_t limit = 12000; limit < 20000; limit += 97) {
        struct perf_writer *writer = begin_recording();
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, before.rlim_max});
        for (int i = 1; i <= 30; i++) {
            add_trace(writer);
            if (i % 3 == 0)
                (limit % 2 ? perf_writer_checkpoint : perf_writer_flush)(writer);
        }
        struct error error;
        bool written = perf_writer_finish(writer, &error), has_features;
        setrlimit(RLIMIT_FSIZE, &before);
        assert_false(written);
        assert_non_null(strstr(error.hint, "free some space"));
        assert_in_range(count_whole_records(&has_features) * 1048 + sizeof(struct perf_status),
                        limit - 2200, limit);
        assert_true(has_features);
    }
}

static void a_term_may_lie_in_scattered_bits(void **state)
{
    (void)state;
    mkdir("format", 0700);
    put_text("format/odd", "config1:3,8-9\n");
    struct pmu pmu = {.name = "unit", .folder = "."};
    struct pmu_config config = {{0, 0x10108}};
    assert_true(pmu_set_term(&pmu, &config, "odd", 4));
    assert_int_equal(config.words[1], 0x10200);
    assert_false(pmu_set_term(&pmu, &config, "odd", 8));
    assert_int_equal(pmu_term(&pmu, &config, "odd"), 4);
}

static void put_kcore(void)
{
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segments[3];
        char kernel[0x60], module[0x10];
    } core = {.header = {.e_phoff = sizeof core.header, .e_phnum = 3}};
    const size_t kernel = offsetof(__typeof__(core), kernel);
    core.segments[0] = (Elf64_Phdr){.p_type = PT_NOTE, .p_filesz = UINT64_MAX};
    core.segments[1] = (Elf64_Phdr){PT_LOAD, 0, kernel, 0xffffffff80ffffe0, 0, 0x60, 0x60, 0};
    core.segments[2] = (Elf64_Phdr){PT_LOAD, 0, kernel + 0x60, 0xffffffffc0000000, 0, 16, 16, 0};
    memcpy(core.kernel + 0x30, "patched", 8);
    memcpy(core.module, "driver", 7);
    put_file("kcore", &core, sizeof core);
}

static void the_kernel_and_its_modules_become_one_image(void **state)
{
    (void)state;
    put_text("kallsyms", "ffffffffc0000000 t probe\t[disk]\n"
                         "ffffffff81000000 T _text\n"
                         "ffffffff81000000 T startup\n"
                         "ffffffff81000010 t schedule\n"
                         "ffffffff81000018 d table\n"
                         "ffffffff81000040 T _etext\n");
    put_text("modules", "disk 16 0 - Live 0xffffffffc0000000 (O)\n");
    put_kcore();
    struct kernel_text text;
    struct error error;
    assert_true(kernel_text_read(&text, ".", &error) && text.has_code);
    assert_int_equal(text.mappings.count, 2);
    assert_int_equal(text.mappings.items[0].size, 0x40);
    assert_string_equal(text.mappings.items[1].path, "[disk]");
    put_file("elf", text.elf.bytes, text.elf.size);
    kernel_text_free(&text);
    struct image *image = image_open("elf", &error);
    assert_non_null(image);
    assert_string_equal((const char *)image_bytes_at(image, 0xffffffff81000010).at, "patched");
    assert_string_equal((const char *)image_bytes_at(image, 0xffffffffc0000000).at, "driver");
    assert_string_equal(symbols_at(image, 0xffffffff81000020)->name, "schedule");
    assert_string_equal(symbols_at(image, 0xffffffffc0000004)->name, "probe");
    image_close(image);

    put_text("kallsyms", "0000000000000000 T _text\n0000000000000000 T _etext\n");
    assert_false(kernel_text_read(&text, ".", &error));
    assert_non_null(strstr(error.hint, "kptr_restrict"));
    kernel_text_free(&text);
}

static void another_file_at_the_mapped_path_is_not_taken(void **state)
{
    struct stat status;
    assert_int_equal(stat("/bin/sh", &status), 0);
    struct perf_mapping mapping = {.path = "/bin/sh", .inode = status.st_ino};
    struct mapped_elf elf;
    assert_true(mapped_elf_open(&elf, 0, &mapping, NULL));
    mapped_elf_close(&elf);
    mapping.inode++;
    assert_false(mapped_elf_open(&elf, 0, &mapping, NULL));
    mapping.build_id = (struct build_id){.bytes = {1, 2, 3}, .size = 20};
    assert_false(mapped_elf_open(&elf, 0, &mapping, NULL));
    char *fifo = xasprintf("%s/fifo", (char *)*state);
    assert_int_equal(mkfifo("fifo", 0600), 0);
    mapping.path = fifo;
    assert_false(mapped_elf_open(&elf, 0, &mapping, NULL));
    free(fifo);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_file_is_whole_after_every_flush_and_checkpoint),
        cmocka_unit_test(wherever_the_disk_fills_the_features_fit),
        cmocka_unit_test(a_term_may_lie_in_scattered_bits),
        cmocka_unit_test(the_kernel_and_its_modules_become_one_image),
        cmocka_unit_test(another_file_at_the_mapped_path_is_not_taken),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, remove_scratch_folder);
}
