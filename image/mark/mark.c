#include "image/mark/mark.h"

#include "base/fatal.h"
#include "base/memory.h"
#include "image/go/go_image.h"
#include "image/mark/build_ids.h"
#include "image/mark/sites.h"

#define STUB_SECTION ".backtrail.stubs"

enum {
    STUB_ROOM = 128, /* for each stub and each detour; the tables follow the last stub */
    LABEL_STUB_ROOM = 2 * STUB_ROOM,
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
                                       const struct mark_machine *machine, enum stub_place place)
{
    uint64_t lowest = UINT64_MAX, size = MARKING_ID_EVENTS * (STUB_ROOM + tables_size(machine));
    size += sites->labels ? LABEL_STUB_ROOM + tables_size(machine) : 0;
    VECTOR_EACH (site, &sites->list) {
        lowest = LESSER(lowest, site->step.address);
        size += site_needs_detour(site) ? STUB_ROOM : 0;
    }
    for (size_t i = 0; i < MARKING_EVENTS; i++)
        if (sites->plans[i].target)
            lowest = LESSER(lowest, sites->plans[i].target);
    return (struct code_request){.section = STUB_SECTION,
                                 .size = size,
                                 .is_far = place == STUBS_FAR,
                                 .near = lowest,
                                 .limit = lowest + machine->reach,
                                 .page_size = machine->page_size};
}

static void end_piece(struct assembly *assembly, size_t start, size_t room)
{
    if (assembly->code.size - start > room)
        BUG("a stub outgrew its room");
    buffer_zeros(&assembly->code, start + room - assembly->code.size);
}

static void write_tables(struct assembly *assembly, const struct mark_machine *machine,
                         const struct stub_plan *plan, uint64_t later_byte)
{
    for (unsigned slot = 0; slot < MARKING_TABLES * MARKING_TABLE_SLOTS; slot++) {
        bool is_last = slot / MARKING_TABLE_SLOTS & MARKING_TABLE_LAST;
        if (is_last && plan->has_detours)
            machine->write_exit_slot(assembly);
        else
            machine->write_slot(assembly, is_last ? plan->target : later_byte);
    }
}

static struct marking_stub add_label_stub(struct assembly *assembly, const struct sites *sites,
                                          const struct mark_machine *machine)
{
    const struct stub_plan *plan = &sites->plans[MARKING_LABELS];
    uint64_t entry = assembly_here(assembly), tables = entry + LABEL_STUB_ROOM;
    uint64_t later_byte = machine->write_label_stub(assembly, sites->labels, tables);
    end_piece(assembly, entry - assembly->address, LABEL_STUB_ROOM);
    write_tables(assembly, machine, plan, later_byte);
    return (struct marking_stub){entry, plan->target, tables};
}

static struct marking write_stubs(struct assembly *assembly, const struct sites *sites,
                                  const struct mark_machine *machine, struct stub_labels *labels)
{
    struct marking marking = {.start = assembly->address,
                              .slot_size = machine->slot_size,
                              .spells_stop_counts = sites->fields.stop_count};
    uint64_t tables = assembly->address + (uint64_t)MARKING_ID_EVENTS * STUB_ROOM;
    for (size_t i = 0; i < MARKING_ID_EVENTS; i++, tables += tables_size(machine)) {
        const struct stub_plan *plan = &sites->plans[i];
        marking.stubs[i] = (struct marking_stub){assembly_here(assembly), plan->target, tables};
        marking.has_detours |= plan->has_detours;
        labels[i] = machine->write_stub(assembly, plan, sites->fields, tables);
        end_piece(assembly, i * STUB_ROOM, STUB_ROOM);
    }
    for (size_t i = 0; i < MARKING_ID_EVENTS; i++)
        write_tables(assembly, machine, &sites->plans[i], labels[i].later_byte);
    if (sites->labels)
        marking.stubs[MARKING_LABELS] = add_label_stub(assembly, sites, machine);
    return marking;
}

/* Writes the detour of the instruction in `bytes`, and puts a jump to it there. */
static void add_detour(struct assembly *assembly, const struct sites *sites,
                       const struct mark_machine *machine, const struct site *site, uint8_t *bytes,
                       uint64_t spelling)
{
    const struct step *step = &site->step;
    uint64_t field = step->kind == STEP_SWAP ? sites->fields.status : sites->fields.id;
    uint64_t entry = assembly_here(assembly);
    machine->write_detour(assembly, &(struct detour){.step = *step,
                                                     .bytes = bytes,
                                                     .g_offset = (int64_t)(step->value - field),
                                                     .plan = &sites->plans[site->event],
                                                     .spelling = spelling});
    end_piece(assembly, entry - assembly->address, STUB_ROOM);
    machine->displace(bytes, step->size, step->address, entry);
}

static bool segments_conflict(const struct elf_copy *copy, struct error *error)
{
    error_format(error, "%s: its segments contradict one another", copy->path);
    return error_hint(error, "build or copy it again");
}

static bool change_sites(struct elf_copy *copy, const struct sites *sites,
                         const struct mark_machine *machine, struct assembly *assembly,
                         struct marking *marking)
{
    struct stub_labels labels[MARKING_EVENTS];
    *marking = write_stubs(assembly, sites, machine, labels);
    VECTOR_EACH (site, &sites->list) {
        const struct marking_stub *stub = &marking->stubs[site->event];
        uint64_t address = site->step.address;
        uint8_t *bytes = elf_copy_loaded(copy, address, site->step.size);
        if (bytes && site_needs_detour(site))
            add_detour(assembly, sites, machine, site, bytes, labels[site->event].spelling);
        else if (bytes && machine->may_branch_to(bytes, address, stub->target))
            machine->retarget(bytes, address, stub->entry);
        else
            return false;
    }
    marking->end = assembly_here(assembly);
    return true;
}

static bool add_stubs(struct elf_copy *copy, const struct sites *sites,
                      const struct mark_machine *machine, enum stub_place place,
                      struct marking *marking, struct warnings *warnings, struct error *error)
{
    struct code_request request = request_for(sites, machine, place);
    struct assembly assembly = {0};
    if (!elf_copy_add_code(copy, &request, &assembly.address, warnings, error))
        return false;
    uint8_t *room = change_sites(copy, sites, machine, &assembly, marking)
                        ? elf_copy_loaded(copy, assembly.address, assembly.code.size)
                        : NULL;
    if (room)
        memcpy(room, assembly.code.bytes, assembly.code.size);
    buffer_free(&assembly.code);
    return room || segments_conflict(copy, error);
}

static void finish(struct elf_copy *copy, const struct image *image, const struct marking *marking)
{
    struct buffer note = {0};
    marking_append_note(marking, &note);
    marking_append_original_id(image_build_id(image), &note);
    elf_copy_add_note(copy, MARKING_NOTE_SECTION, &note);
    buffer_free(&note);
    build_ids_renew(copy);
    elf_copy_finish(copy);
}

static bool make_copy(const struct image *image, bool is_for_memory, enum stub_place place,
                      struct marked_copy *marked, struct warnings *warnings, struct error *error)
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
                add_stubs(&copy, &sites, machine, place, &marking, warnings, error);
    if (done) {
        finish(&copy, image, &marking);
        *marked = (struct marked_copy){.file = copy.file,
                                       .go_version = go_image_version(image_go(image)),
                                       .stubs = {marking.start, marking.end - marking.start}};
        copy.file = (struct buffer){0};
        VECTOR_EACH (site, &sites.list)
            vector_push(&marked->changes, (struct code_range){site->step.address, site->step.size});
    }
    vector_free(&sites.list);
    elf_copy_free(&copy);
    return done;
}

void marked_copy_free(struct marked_copy *marked)
{
    buffer_free(&marked->file);
    vector_free(&marked->changes);
}

bool mark_image(const struct image *image, struct marked_copy *marked, struct warnings *warnings,
                struct error *error)
{
    if (!make_copy(image, false, STUBS_NEAR, marked, warnings, error))
        return false;
    if (marked->go_version > GO_NEWEST_TESTED)
        warnings_add(warnings, "its runtime has the expected instructions; test the copy",
                     "%s is from Go 1.%u, and mark was tested up to 1.%d", image_path(image),
                     marked->go_version, GO_NEWEST_TESTED);
    return true;
}

bool mark_image_for_memory(const struct image *image, enum stub_place place,
                           struct marked_copy *marked, struct error *error)
{
    struct warnings about_the_file = {0};
    bool done = make_copy(image, true, place, marked, &about_the_file, error);
    warnings_free(&about_the_file);
    return done;
}
