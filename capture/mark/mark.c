#include "capture/mark/mark.h"

#include "base/fatal.h"
#include "base/memory.h"
#include "capture/mark/build_ids.h"
#include "capture/mark/sites.h"
#include "image/go/go_image.h"

#define STUB_SECTION ".backtrail.stubs"

enum {
    STUB_ROOM = 128, /* for each; the tables follow the last */
    PACKER_HEADER_SIZE = 4096,
};

static bool is_packed(const struct image *image)
{
    struct cursor file = image_file(image);
    return file.left && memmem(file.at, LESSER(file.left, PACKER_HEADER_SIZE), "UPX!", 4);
}

bool mark_is_present(const struct image *image)
{
    return image_has_section(image, MARKING_NOTE_SECTION) || image_has_section(image, STUB_SECTION);
}

static bool check_input(const struct image *image, struct error *error)
{
    const char *path = image_path(image);
    if (mark_is_present(image)) {
        error_format(error, "%s: is already marked", path);
        return error_hint(error, "record it as it is, or mark the original");
    }
    if (!image_go(image) && is_packed(image)) {
        error_format(error, "%s: is packed with UPX", path);
        return error_hint(error, "unpack it first, with 'upx -d'");
    }
    if (!image_go(image)) {
        error_format(error, "%s: is not an amd64 or arm64 program from Go 1.18 or later", path);
        return error_hint(error, "'go version' says what built a file; only Go needs marking");
    }
    if (!go_image_version(image_go(image))) {
        error_format(error, "%s: does not say which release of Go built it", path);
        return error_hint(error, "mark a build that still has its .go.buildinfo section");
    }
    return true;
}

static uint64_t tables_size(const struct mark_machine *machine)
{
    return (uint64_t)MARKING_TABLES * MARKING_TABLE_SLOTS * machine->slot_size;
}

static struct code_request request_for(const struct sites *sites,
                                       const struct mark_machine *machine)
{
    uint64_t lowest = UINT64_MAX;
    VECTOR_EACH (site, &sites->list)
        lowest = LESSER(lowest, site->address);
    for (size_t i = 0; i < MARKING_EVENTS; i++)
        lowest = LESSER(lowest, sites->plans[i].target);
    return (struct code_request){.section = STUB_SECTION,
                                 .size = MARKING_EVENTS * (STUB_ROOM + tables_size(machine)),
                                 .near = lowest,
                                 .limit = lowest + machine->reach,
                                 .page_size = machine->page_size};
}

static struct marking assemble(struct assembly *assembly, const struct sites *sites,
                               const struct mark_machine *machine)
{
    struct marking marking = {.start = assembly->address,
                              .slot_size = machine->slot_size,
                              .spells_stop_counts = sites->fields.stop_count};
    uint64_t later_byte[MARKING_EVENTS];
    uint64_t tables = assembly->address + (uint64_t)MARKING_EVENTS * STUB_ROOM;
    for (size_t i = 0; i < MARKING_EVENTS; i++, tables += tables_size(machine)) {
        const struct stub_plan *plan = &sites->plans[i];
        marking.stubs[i] = (struct marking_stub){assembly_here(assembly), plan->target, tables};
        later_byte[i] = machine->write_stub(assembly, plan, sites->fields, tables);
        if (assembly->code.size > (i + 1) * STUB_ROOM)
            BUG("a stub outgrew its room");
        buffer_align(&assembly->code, STUB_ROOM);
    }
    for (size_t i = 0; i < MARKING_EVENTS; i++)
        for (unsigned table = 0; table < MARKING_TABLES; table++)
            for (unsigned slot = 0; slot < MARKING_TABLE_SLOTS; slot++)
                machine->write_slot(assembly, table & MARKING_TABLE_LAST ? sites->plans[i].target
                                                                         : later_byte[i]);
    marking.end = assembly_here(assembly);
    return marking;
}

static bool segments_conflict(const struct elf_copy *copy, struct error *error)
{
    error_format(error, "%s: its segments contradict one another", copy->path);
    return error_hint(error, "build or copy it again");
}

static bool add_stubs(struct elf_copy *copy, const struct sites *sites,
                      const struct mark_machine *machine, struct marking *marking,
                      struct warnings *warnings, struct error *error)
{
    struct code_request request = request_for(sites, machine);
    struct assembly assembly = {0};
    if (!elf_copy_add_code(copy, &request, &assembly.address, warnings, error))
        return false;
    *marking = assemble(&assembly, sites, machine);
    uint8_t *room = elf_copy_loaded(copy, assembly.address, assembly.code.size);
    if (room)
        memcpy(room, assembly.code.bytes, assembly.code.size);
    buffer_free(&assembly.code);
    return room || segments_conflict(copy, error);
}

static bool retarget_sites(struct elf_copy *copy, const struct sites *sites,
                           const struct mark_machine *machine, const struct marking *marking,
                           struct error *error)
{
    VECTOR_EACH (site, &sites->list) {
        const struct marking_stub *stub = &marking->stubs[site->event];
        uint8_t *bytes = elf_copy_loaded(copy, site->address, machine->branch_size);
        if (!bytes || !machine->may_branch_to(bytes, site->address, stub->target))
            return segments_conflict(copy, error);
        machine->retarget(bytes, site->address, stub->entry);
    }
    return true;
}

static void finish(struct elf_copy *copy, const struct marking *marking)
{
    struct buffer note = {0};
    marking_append_note(marking, &note);
    elf_copy_add_note(copy, MARKING_NOTE_SECTION, &note);
    buffer_free(&note);
    build_ids_renew(copy);
    elf_copy_finish(copy);
}

static bool make_copy(const struct image *image, bool is_for_memory, struct marked_copy *marked,
                      struct warnings *warnings, struct error *error)
{
    *marked = (struct marked_copy){0};
    if (!check_input(image, error))
        return false;
    const struct mark_machine *machine =
        image_machine(image) == MACHINE_ARM64 ? &mark_arm64 : &mark_amd64;
    struct elf_copy copy;
    struct sites sites = {0};
    struct marking marking;
    bool done = elf_copy_open(&copy, image, error) &&
                (is_for_memory || elf_copy_check_end(&copy, error)) &&
                sites_find(&sites, image, machine, error) &&
                add_stubs(&copy, &sites, machine, &marking, warnings, error) &&
                retarget_sites(&copy, &sites, machine, &marking, error);
    if (done) {
        finish(&copy, &marking);
        *marked =
            (struct marked_copy){copy.file, go_image_version(image_go(image)), sites.list.count};
        copy.file = (struct buffer){0};
    }
    vector_free(&sites.list);
    elf_copy_free(&copy);
    return done;
}

bool mark_image(const struct image *image, struct marked_copy *marked, struct warnings *warnings,
                struct error *error)
{
    if (!make_copy(image, false, marked, warnings, error))
        return false;
    if (marked->go_version > GO_NEWEST_TESTED)
        warnings_add(warnings, "its runtime has the expected instructions; test the copy",
                     "%s is from Go 1.%u, and mark was tested up to 1.%d", image_path(image),
                     marked->go_version, GO_NEWEST_TESTED);
    return true;
}

bool mark_image_for_memory(const struct image *image, struct marked_copy *marked,
                           struct error *error)
{
    struct warnings about_the_file = {0};
    bool done = make_copy(image, true, marked, &about_the_file, error);
    warnings_free(&about_the_file);
    return done;
}
